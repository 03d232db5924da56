//! The file that has a forge's CI run a bundle, and push the branch of a green run.

use std::path::Path;

use greenlit_core::job::{Cadence, Job, Provider};
use greenlit_core::text::indent;
use greenlit_error::{Error, Result};
use greenlit_worker::Installer;

use crate::yaml::scalar;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Pipeline {
    GitHub,
    Gitea,
    GitLab,
}

/// greenlit is built in the folder `BUILT`, unless a cache has brought it there. The address and the
/// commit are the owner's to set. A branch would not do, since the cache is kept by that name.
const BUILD: &str = r#": "${GREENLIT_SOURCE:?set this variable to the git address of greenlit}"
if ! echo "${GREENLIT_REV-}" | grep -Eqx '[0-9a-f]{7,64}'; then
  echo 'Set the variable GREENLIT_REV to the id of a commit of greenlit.' >&2
  exit 1
fi
[ -x "$BUILT/bin/greenlit" ] ||
  (cd / && cargo install --locked --root "$BUILT" --git "$GREENLIT_SOURCE" --rev "$GREENLIT_REV" --version "$VERSION" greenlit)
"#;
const SANDBOX: &str = r#"root() { if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi; }
root apt-get update -qq
root apt-get install -qq -y bubblewrap
root sysctl --ignore --write kernel.apparmor_restrict_unprivileged_userns=0 || true
"#;
/// GitLab caches only what is in the checkout. A run hides that, so greenlit is copied out of it.
const GITLAB_CACHE: &str = ".greenlit-build";
const FETCH: &str = r#"BUNDLE=$(mktemp -d)
git clone --quiet --depth 1 -- "${GREENLIT_BUNDLE:?set this secret to the git address of the bundle}" "$BUNDLE"
unset GREENLIT_BUNDLE
"#;
/// A red run leaves a branch too, and ends the script before this push. The second push is for a
/// forge that has a branch named `greenlit`.
const RUN: &str = r#""$BUNDLE/run" --signer "$SIGNER"
git for-each-ref --no-merged=HEAD --format='%(refname:lstrip=2)' refs/heads/greenlit 'refs/heads/greenlit-*' |
while read -r branch; do
git push "$REMOTE" "$branch" || git push "$REMOTE" "$branch:refs/heads/$(echo "$branch" | tr / -)"
done
"#;

/// Their schedules are in UTC, and have five fields.
fn cron(job: &Job) -> Option<String> {
    match job.cadence.as_ref()? {
        Cadence::Cron(cron, _) => Some(cron.as_str().to_owned()).filter(|line| {
            line.split_whitespace().count() == 5
                && line
                    .chars()
                    .all(|c| c.is_ascii_digit() || " *,-/".contains(c))
        }),
        Cadence::Hours(hours @ ..24) if 24 % hours == 0 => Some(format!("17 */{hours} * * *")),
        Cadence::Hours(24) | Cadence::Days(1) => Some("17 3 * * *".into()),
        Cadence::Days(7) => Some("17 3 * * 1".into()),
        _ => None,
    }
}

/// The variables that its worker and its judge need, and what installs those that are programs.
fn needs(job: &Job) -> (Vec<&str>, String) {
    let providers: Vec<Provider> = job
        .workers
        .iter()
        .map(|worker| worker.provider)
        .chain(job.judge.as_ref().map(|judge| judge.provider))
        .collect();
    let key = |provider: &Provider| match provider {
        Provider::AnthropicApi => Some("ANTHROPIC_API_KEY"),
        Provider::OpenaiApi => Some("OPENAI_API_KEY"),
        Provider::Agent(_) | Provider::Acp | Provider::Command => {
            greenlit_worker::agents::of(*provider).map(|cli| cli.key)
        }
    };
    let mut names: Vec<&str> = providers
        .iter()
        .filter_map(key)
        .chain(job.variables().map(String::as_str))
        .collect();
    names.sort_unstable();
    names.dedup();
    let used = greenlit_worker::agents::all().filter(|(provider, _)| providers.contains(provider));
    (
        names,
        used.map(|(_, cli)| match cli.source {
            Installer::Npm(package) => format!("command -v npm >/dev/null || root apt-get install -qq -y npm\nroot npm install --global {package}\n"),
            Installer::Pip(package) => format!("command -v pipx >/dev/null || root apt-get install -qq -y pipx\nroot env PIPX_HOME=/opt/pipx PIPX_BIN_DIR=/usr/local/bin pipx install {package}\n"),
            Installer::Page(page) => format!("command -v {} || {{ echo 'Install it here, as {page} says.'; exit 1; }}\n", cli.program),
        })
        .collect(),
    )
}

impl Pipeline {
    /// Where the file belongs.
    pub fn place(self) -> &'static str {
        match self {
            Self::GitHub => "copy it into .github/workflows/",
            Self::Gitea => "copy it into .gitea/workflows/",
            Self::GitLab => "`include` it from .gitlab-ci.yml, and make a pipeline schedule",
        }
    }

    /// `inside` is the bundle's path in the repository. One that is elsewhere is cloned.
    pub fn text(
        self,
        job: &Job,
        signer: &str,
        inside: Option<&Path>,
        version: &str,
    ) -> Result<String> {
        let (secrets, agents) = needs(job);
        let name = format!("greenlit-{}", job.name);
        let mut variables = format!(
            "VERSION: {}\nSIGNER: {}\n",
            scalar(version)?,
            scalar(signer)?
        );
        if let Some(path) = inside {
            let path = format!("./{}", path.display());
            variables += &format!(
                "BUNDLE: {}\n",
                scalar(&if self == Self::GitLab {
                    path.replace('$', "$$")
                } else {
                    path
                })?
            );
        }
        let install = format!("{SANDBOX}{agents}");
        let run = format!("{}{RUN}", if inside.is_none() { FETCH } else { "" });
        let minutes = job.max_wall.as_secs() / 60 + 45;
        let title = format!(
            "# Runs the signed job `{}`, and pushes the branch of a green run.\n",
            job.name
        );
        if self == Self::GitLab {
            let needed: Vec<&str> = secrets
                .into_iter()
                .chain(inside.is_none().then_some("GREENLIT_BUNDLE"))
                .collect();
            let remote =
                "REMOTE=\"${GREENLIT_PUSH_URL:?set this variable to an address that can push}\"\n";
            let build = format!(
                "BUILT=\"$CI_PROJECT_DIR/{GITLAB_CACHE}\"\n{BUILD}echo '*' >\"$BUILT/.gitignore\"\n\
                programs=$(mktemp -d)\ncp \"$BUILT/bin/greenlit\" \"$programs\"\nPATH=$programs:$PATH\n"
            );
            return Ok(format!(
                "{title}# Its variables: GREENLIT_SOURCE GREENLIT_REV GREENLIT_PUSH_URL {}\n{name}:\n  image: rust:1\n  resource_group: {name}\n  \
                timeout: {minutes} minutes\n  rules:\n    - if: $CI_PIPELINE_SOURCE == \"schedule\" || $CI_PIPELINE_SOURCE == \"web\"\n  \
                cache:\n    key: greenlit-$GREENLIT_REV\n    paths: [{GITLAB_CACHE}]\n    when: always\n  \
                variables:\n    GIT_DEPTH: \"0\"\n{}  script:\n    - |\n{}",
                needed.join(" "),
                indent(&variables, "    "),
                indent(&format!("set -e\n{remote}{build}{install}{run}"), "      ")
            ));
        }
        let schedule = cron(job)
            .map(|line| {
                Ok::<_, Error>(format!(
                    "  schedule:\n    - cron: {} # in UTC\n",
                    scalar(&line)?
                ))
            })
            .transpose()?;
        let secrets = secrets
            .into_iter()
            .chain(inside.is_none().then_some("GREENLIT_BUNDLE"));
        let secrets: String = secrets
            .map(|name| format!("          {name}: ${{{{ secrets.{name} }}}}\n"))
            .collect();
        let build = self.build_steps();
        let checkout = self.action("checkout");
        Ok(format!(
            "{title}name: {name}\n\non:\n  workflow_dispatch:\n{}\npermissions:\n  contents: write\n\nconcurrency:\n  group: {name}\n\nenv:\n{}\n\
            jobs:\n  run:\n    runs-on: ubuntu-latest\n    timeout-minutes: {minutes}\n    steps:\n{}      \
            - name: Install the sandbox and the agents\n        run: |\n{}      \
            - uses: {checkout}\n        with:\n          fetch-depth: 0\n      - name: Run the job\n        env:\n          REMOTE: origin\n{secrets}        run: |\n{}",
            schedule.unwrap_or_default(),
            indent(&variables, "  "),
            indent(&build, "      "),
            indent(&install, "          "),
            indent(&run, "          ")
        ))
    }

    /// Not every runner of Gitea's has the Node that GitHub's newer actions need.
    fn action(self, name: &str) -> String {
        let version = if self == Self::Gitea { 4 } else { 5 };
        format!("actions/{name}@v{version}")
    }

    /// They come before the checkout, so that no file of the repository steers the build. The cache is
    /// saved at once, since a job that ends red would save nothing.
    fn build_steps(self) -> String {
        let restore = self.action("cache/restore");
        let save = self.action("cache/save");
        let cache = "  with:\n    path: ${{ runner.temp }}/greenlit\n    \
            key: greenlit-${{ runner.os }}-${{ runner.arch }}-${{ vars.GREENLIT_REV }}\n";
        let if_missed = "  if: steps.cache.outputs.cache-hit != 'true'\n";
        // Gitea's images have no Rust.
        let rust = match self {
            Self::Gitea => {
                format!("- uses: https://github.com/dtolnay/rust-toolchain@stable\n{if_missed}")
            }
            _ => String::new(),
        };
        let variables = "    GREENLIT_SOURCE: ${{ vars.GREENLIT_SOURCE }}\n    \
            GREENLIT_REV: ${{ vars.GREENLIT_REV }}\n    BUILT: ${{ runner.temp }}/greenlit\n";
        let script = indent(
            &format!("{BUILD}echo \"$BUILT/bin\" >>\"$GITHUB_PATH\"\n"),
            "    ",
        );
        format!(
            "- uses: {restore}\n  id: cache\n{cache}{rust}- name: Build greenlit\n  env:\n{variables}  run: |\n{script}\
            - uses: {save}\n{if_missed}{cache}"
        )
    }
}
