//! A repository with a signed job, for tasks. Its worker runs the last line of its prompt that
//! starts with `DO:`.

use std::ops::{Deref, DerefMut};

use serde_json::{Value, json};

use crate::forge::Hosted;
use crate::{Done, Running, World, overlaid};

/// `left` and `right` are each fine, and red together.
const CHECK: &str = r#"
! grep -rl bad src || { echo "FAIL: something is bad"; exit 1; }
! [ -e src/left -a -e src/right ] || { echo "FAIL: left and right. DO: rm src/right; echo ok >src/middle"; exit 1; }
for test in tests/*.sh; do sh "$test" || { echo "FAIL: $test"; exit 1; }; done
"#;

const WORKER: &str = r#"
prompt=$(cat)
if [ "$GREENLIT_TASK" = review ]; then
    case $GREENLIT_ROLE in
    dev) case $prompt in *'a bit'*) echo 'VERDICT: change' ;; *) echo 'Because it is simpler, @all.' ;; esac ;;
    documenter) if [ -e docs.md ]; then echo 'VERDICT: pass'; else printf 'DO: echo docs >docs.md\nVERDICT: fail\n'; fi ;;
    *) if grep -rq sloppy src; then printf 'DO: sed -i s/sloppy/tidy/ src/*\nVERDICT: fail\n'
       elif grep -rq puzzling src; then echo 'Hard to say.'
       else echo 'VERDICT: pass'; fi ;;
    esac
elif marked=$(grep -rl '^<<<<<<<' src); then
    sed -i '/^<<<<<<</d; /^=======/d; /^>>>>>>>/d' $marked
else
    eval "$(printf '%s\n' "$prompt" | sed -n 's/^|.*DO: //p' | tail -n 1)"
fi
echo Done.
"#;

pub struct Crew {
    world: World,
    pub hosted: Option<Hosted>,
}

impl Deref for Crew {
    type Target = World;

    fn deref(&self) -> &World {
        &self.world
    }
}

impl DerefMut for Crew {
    fn deref_mut(&mut self) -> &mut World {
        &mut self.world
    }
}

impl Crew {
    /// With no `hosted`, the forge is `local`. A hosted one has no CI, until `ci` is set again.
    pub fn new(binary: &str, hosted: Option<Hosted>) -> Self {
        let world = World::new(
            binary,
            &[
                ("check.sh", CHECK),
                ("src/list", "first\n"),
                ("tests/list.sh", "grep -q first src/list\n"),
            ],
        );
        let crew = Self { world, hosted };
        crew.sign_job(Self::job(json!({})));
        if let Some(hosted) = &crew.hosted {
            crew.sh(&format!(
                "git remote add forge {} && git push -q forge main",
                hosted.push_url()
            ));
            crew.greenlit(&["forge", "set", &hosted.url(), "--kind", hosted.kind()])
                .exits(0);
            crew.greenlit_given(&hosted.token(), &["forge", "login"])
                .exits(0)
                .says("Ready, as");
            crew.team(&[("ci", "none")]);
        }
        crew
    }

    pub fn job(more: Value) -> Value {
        let close = json!([{ "name": "suite", "cmd": "sh check.sh" }]);
        let job = json!({ "provider": "command", "command": ["sh", "-c", WORKER], "close": close, "maxAttempts": 2 });
        overlaid(job, more)
    }

    pub fn forge(&self) -> &Hosted {
        self.hosted.as_ref().unwrap()
    }

    #[track_caller]
    pub fn team(&self, settings: &[(&str, &str)]) {
        settings
            .iter()
            .for_each(|(key, value)| _ = self.greenlit(&["team", "set", key, value]).exits(0));
    }

    #[track_caller]
    pub fn token(&self, role: &str, name: &str) -> String {
        self.greenlit(&["team", "token", role, name])
            .exits(0)
            .stdout
            .trim()
            .to_owned()
    }

    /// As the owner.
    #[track_caller]
    pub fn task(&self, args: &[&str]) -> Done {
        self.greenlit(&[&["task"], args, &["--json"]].concat())
    }

    #[track_caller]
    pub fn task_as(&self, token: &str, args: &[&str]) -> Done {
        Running::start(
            self.binary()
                .env("GREENLIT_TOKEN", token)
                .arg("task")
                .args(args)
                .arg("--json"),
        )
        .wait()
    }

    /// A task whose worker runs this shell line.
    #[track_caller]
    pub fn add(&self, parent: Option<&str>, title: &str, line: &str, more: &[&str]) -> String {
        let place = parent.map_or(["--job", self.job_path()], |parent| ["--parent", parent]);
        let made = self
            .task(
                &[
                    &["new", title, "--goal", &format!("DO: {line}")],
                    &place[..],
                    more,
                ]
                .concat(),
            )
            .is("pending");
        made["task"].as_str().unwrap().to_owned()
    }

    #[track_caller]
    pub fn status(&self, id: &str) -> Value {
        self.task(&["status", id]).exits(0).json()
    }

    /// A shell line in a task's worktree.
    #[track_caller]
    pub fn in_worktree(&self, id: &str, line: &str) -> String {
        self.sh(&format!("cd .worktrees/{id}; {line}"))
    }

    /// The forge's tip of a branch, with its objects fetched.
    #[track_caller]
    pub fn tip(&self, branch: &str) -> String {
        self.sh(&format!(
            "git fetch -q --no-auto-gc {} 'refs/heads/{branch}' && git rev-parse FETCH_HEAD",
            self.remote()
        ))
    }

    #[track_caller]
    pub fn file(&self, branch: &str, path: &str) -> String {
        self.sh(&format!("git show {}:{path}", self.tip(branch)))
    }

    /// A person's own commit on a branch of the forge, which is cut from `main` if it is new.
    #[track_caller]
    pub fn push(&self, branch: &str, line: &str) {
        let remote = self.remote();
        self.sh(&format!(
            "git fetch -q {remote} 'refs/heads/{branch}' || git fetch -q {remote} main
             git worktree add -q --detach ../by-hand FETCH_HEAD
             (cd ../by-hand; {line}; git add -A; git commit -q --allow-empty -m 'By hand')
             git config receive.denyCurrentBranch updateInstead
             git push -q {remote} $(git -C ../by-hand rev-parse HEAD):'refs/heads/{branch}'
             git worktree remove ../by-hand"
        ));
    }

    fn remote(&self) -> &str {
        if self.hosted.is_some() { "forge" } else { "." }
    }
}

impl Done {
    /// The envelope of a verb that must have worked, and left its task in this state.
    #[track_caller]
    pub fn is(self, status: &str) -> Value {
        assert_eq!(self.json()["status"], status, "\n{}", self.stderr);
        self.exits(0).json()
    }

    #[track_caller]
    pub fn is_set_back(self, status: &str) -> Value {
        assert_eq!(self.json()["status"], status, "\n{}", self.stderr);
        self.exits(1).json()
    }

    #[track_caller]
    pub fn is_refused(self, code: &str) -> Value {
        let json = self.json();
        assert_eq!(json["error"], code, "\n{}", self.stderr);
        assert!(
            json["message"].is_string()
                && json["remediate"].is_string()
                && json["missing"].is_array()
                && json["next"].is_array(),
            "{json}"
        );
        self.exits(2).json()
    }
}
