//! The wheel that `scripts/test` builds, and the npm packages, installed into homes with no Rust.

use std::fs;
use std::path::{Path, PathBuf};

use greenlit_testkit::{Running, World, installed, text};
use rustix::process::Signal;
use serde_json::{Value, json};

const BINARY: &str = env!("CARGO_BIN_EXE_greenlit");

fn root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..")
}

fn runs_the_demo(world: &World, greenlit: &str) {
    world.sh("! command -v cargo && ! command -v rustc");
    let demo = world
        .try_sh(&format!("{greenlit} demo --json"))
        .ends("green");
    // The user's own shell can run the command that it ends with.
    world.sh(&format!("{} --help", text(&demo["next"])));
}

/// `launcher` runs greenlit from a cache, and puts folders of its own on `PATH`.
fn leaves_no_mark_of_its_cache(world: &World, launcher: &str) {
    world.sign_job(json!({
        "provider": "command",
        "command": ["sh", "-c", "echo \"$PATH\" >seen"],
        "close": [{ "name": "seen", "cmd": "test -s seen" }],
    }));
    let path_under = |greenlit: &str| {
        let line = format!("{greenlit} run '{}' --json", world.job_path());
        let run = world.try_sh(&line).ends("green");
        world.sh(&format!("git show {}:seen", text(&run["commit"])))
    };
    assert_eq!(path_under(launcher), path_under(&format!("'{BINARY}'")));

    let before = world.sh("ls -A ~");
    for command in ["hook install claude", "service install"] {
        world
            .try_sh(&format!("{launcher} {command}"))
            .exits(2)
            .says("may be cleaned");
    }
    assert_eq!(world.sh("ls -A ~"), before);
}

#[test]
fn the_wheel_runs_the_demo_through_uvx_and_once_it_is_installed() {
    let mut world = World::new(BINARY, &[]);
    let wheel = fs::read_dir(root().join("target/wheels"))
        .expect("run scripts/build-wheel --profile dev")
        .next()
        .unwrap()
        .unwrap();
    for program in ["uv", "uvx"] {
        world.link(program, &installed(&format!("maturin/bin/{program}")));
    }
    let python = installed("maturin/bin/python3").canonicalize().unwrap();
    world
        .set("WHEEL", wheel.path())
        .set("UV_PYTHON", python)
        .set("UV_OFFLINE", "1");

    let uvx = "uvx --from \"$WHEEL\" greenlit";
    runs_the_demo(&world, uvx);
    leaves_no_mark_of_its_cache(&world, uvx);

    world.sh("uv tool install \"$WHEEL\"");
    runs_the_demo(&world, "~/.local/bin/greenlit");
    world.sh("~/.local/bin/greenlit hook install claude");
}

/// Makes the packages for this machine and for a Mac, and serves them as a registry does.
fn registry() -> (World, Running, String) {
    let mut world = World::new(BINARY, &[]);
    world.tools(&["tar", "gzip", "mktemp", "node", "npm"]).link(
        "python3",
        &installed("maturin/bin/python3").canonicalize().unwrap(),
    );
    world.with_rust().set("ROOT", root()).set("BINARY", BINARY);
    // It describes the workspace with the crates that are downloaded already.
    let cargo_home = std::env::var_os("CARGO_HOME").unwrap();
    world.set("CARGO_HOME", cargo_home);
    world.sh(&format!(
        r#"GZIP=-1 "$ROOT/scripts/archive" "$BINARY" {}-unknown-linux-gnu .
        mkdir bin; echo 'not for Linux' >bin/greenlit; tar -czf greenlit-aarch64-apple-darwin.tar.gz bin
        "$ROOT/scripts/npm-packages" ."#,
        std::env::consts::ARCH
    ));
    let server = Running::start(world.command("/bin/sh").args([
        "-c",
        "exec python3 -u -m http.server --bind 127.0.0.1 0 >&2",
    ]));
    server.wait_until_it_says("/) ...");
    let said = server.said();
    let url = said.split(['(', ')']).nth(1).unwrap().to_owned();
    for file in world.sh("ls *.tgz").lines() {
        let manifest = world.sh(&format!("tar -xzOf {file} package/package.json"));
        let mut manifest: Value = serde_json::from_str(&manifest).unwrap();
        manifest["dist"] = json!({ "tarball": format!("{url}{file}") });
        let version = text(&manifest["version"]);
        let listing = json!({
            "name": manifest["name"],
            "dist-tags": { "latest": version },
            "versions": { version: manifest },
        });
        world.write(text(&manifest["name"]), &listing.to_string());
    }
    (world, server, url)
}

#[test]
fn the_npm_package_runs_the_demo_through_npx_and_once_it_is_installed() {
    let (_files, _server, url) = registry();
    let mut world = World::new(BINARY, &[]);
    world.tools(&["node", "npm", "npx"]);
    let prefix = world.home.join("global");
    world
        .set("npm_config_registry", url)
        .set("npm_config_prefix", prefix)
        .set("npm_config_audit", "false")
        .set("npm_config_update_notifier", "false");

    world.sh("mkdir -p ~/global/lib");
    runs_the_demo(&world, "npx --yes greenlit");
    leaves_no_mark_of_its_cache(&world, "npx --yes greenlit");

    world.sh("npm install --global --ignore-scripts greenlit");
    runs_the_demo(&world, "~/global/bin/greenlit");
    assert_eq!(world.sh("find ~/global -name 'greenlit-darwin-*'"), "");

    world.sign_job(json!({
        "provider": "command",
        "command": ["sh", "-c", "echo asleep now; sleep 600"],
        "close": [{ "name": "never", "cmd": "test -e never" }],
    }));
    let greenlit = world.home.join("global/bin/greenlit");
    let run = Running::start(
        world
            .command(greenlit)
            .args(["run", world.job_path(), "--json"]),
    );
    run.wait_until_it_says("asleep now");
    run.signal(Signal::TERM);
    run.wait().ends("halted");
}
