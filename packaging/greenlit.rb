# `scripts/release-files` fills this in for a release.
class Greenlit < Formula
  desc "Run coding agents against a gate that they cannot reach"
  homepage "@HOME@"
  version "@VERSION@"
  license "MIT"

  on_macos do
    on_arm do
      url "@FILES@/greenlit-aarch64-apple-darwin.tar.gz"
      sha256 "@aarch64-apple-darwin@"
    end
    on_intel do
      url "@FILES@/greenlit-x86_64-apple-darwin.tar.gz"
      sha256 "@x86_64-apple-darwin@"
    end
  end

  on_linux do
    on_arm do
      url "@FILES@/greenlit-aarch64-unknown-linux-gnu.tar.gz"
      sha256 "@aarch64-unknown-linux-gnu@"
    end
    on_intel do
      url "@FILES@/greenlit-x86_64-unknown-linux-gnu.tar.gz"
      sha256 "@x86_64-unknown-linux-gnu@"
    end
  end

  def install
    bin.install "bin/greenlit"
    man1.install Dir["share/man/man1/*"]
    doc.install Dir["share/doc/greenlit/*"]
    generate_completions_from_executable(bin/"greenlit", "completions")
  end

  test do
    (testpath/"job.toml").write <<~TOML
      [[close]]
      name = "suite"
      cmd = "true"
    TOML
    assert JSON.parse(shell_output("#{bin}/greenlit check job.toml --close-only --json"))["valid"]
  end
end
