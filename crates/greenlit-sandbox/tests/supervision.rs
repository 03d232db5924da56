//! Supervision and confinement, on every back end that this system has.

use std::fs;
use std::time::Duration;

use greenlit_core::record::{Backend, Guard};
use greenlit_core::secrets::Secrets;
use greenlit_sandbox::errand::{Errand, Failure};
use greenlit_sandbox::{End, Error, Flow, Launch, Network, Policy, Sandbox, Variables};
use tempfile::TempDir;
use tokio_util::sync::CancellationToken;

#[cfg(target_os = "linux")]
const CONFINED: [Backend; 2] = [Backend::Bubblewrap, Backend::Landlock];
#[cfg(target_os = "macos")]
const CONFINED: [Backend; 1] = [Backend::Seatbelt];
/// Runs the command after it in a session of its own, with a lock on the file `held`.
const DETACHED: &str =
    "perl -MPOSIX -e '$^F = 9; open F, q(>held); flock F, 2; setsid; exec @ARGV'";

fn all() -> impl Iterator<Item = Backend> {
    CONFINED.into_iter().chain([Backend::None])
}

struct Rig {
    sandbox: Sandbox,
    root: TempDir,
    launch: Launch,
}

async fn rig(backend: Backend) -> Rig {
    let variables = Variables::from_iter([("PATH".to_owned(), std::env::var("PATH").unwrap())]);
    let root = tempfile::tempdir().unwrap();
    fs::create_dir(root.path().join("work")).unwrap();
    let mut policy = Policy {
        write: vec![root.path().join("work")],
        ..Policy::bare()
    };
    policy.set("PATH", "/usr/bin:/bin");
    let launch = Launch {
        timeout: Duration::from_secs(60),
        ..Launch::new([""], root.path().join("work"), policy)
    };
    Rig {
        sandbox: Sandbox::open(backend, &variables).await.unwrap(),
        root,
        launch,
    }
}

impl Rig {
    /// Stops the tree when it prints `stop`.
    async fn sh(&self, script: &str) -> (End, String) {
        let mut output = String::new();
        let mut on_line = |_, line: &[u8]| {
            output += &String::from_utf8_lossy(line);
            if line == b"stop\n" {
                Flow::StopIn(Duration::ZERO)
            } else {
                Flow::Continue
            }
        };
        let launch = self.launch.shell(script);
        (
            self.sandbox
                .run(&launch, &CancellationToken::new(), &mut on_line)
                .await
                .unwrap()
                .end,
            output,
        )
    }

    /// Whether any process still holds the lock that a script took with [`DETACHED`].
    fn is_held(&self) -> bool {
        fs::File::open(self.root.path().join("work/held"))
            .unwrap()
            .try_lock()
            .is_err()
    }
}

#[tokio::test]
async fn the_probe_finds_the_essential_guards_on_real_back_ends_and_none_without_one() {
    let (limits, network, unknown) = if cfg!(target_os = "linux") {
        (
            &[Guard::Memory, Guard::Processes, Guard::Disk][..],
            &[Guard::Tcp][..],
            &[][..],
        )
    } else {
        (&[Guard::Disk][..], &[][..], &[Guard::Processes][..])
    };
    for backend in CONFINED {
        let found = rig(backend).await.sandbox.enforcement().clone();
        let essential = [Guard::Read, Guard::Write, Guard::Environment];
        for guard in [&essential, limits, network].concat() {
            assert!(found.holds.contains(&guard), "{found:?}");
        }
        assert_eq!(found.unknown, unknown, "{backend}");
    }
    assert_eq!(
        rig(Backend::None).await.sandbox.enforcement().holds,
        [&[Guard::Loopback], limits].concat()
    );
}

#[tokio::test]
async fn status_signal_and_input_pass_through() {
    for backend in all() {
        let mut rig = rig(backend).await;
        rig.launch.stdin = vec![b'x'; 1 << 20];
        assert_eq!(
            rig.sh("wc -c | tr -d ' '; exit 7").await,
            (End::Exited(7), "1048576\n".into()),
            "{backend}"
        );
        assert_eq!(
            rig.sh("kill -SEGV $$").await.0,
            End::Signalled(11),
            "{backend}"
        );
        let missing = Launch {
            argv: vec!["no-such-program".into()],
            ..rig.launch.clone()
        };
        let result = rig
            .sandbox
            .run(&missing, &CancellationToken::new(), &mut |_, _| {
                Flow::Continue
            })
            .await;
        assert!(
            matches!(result, Err(Error::Start { .. })),
            "{backend}: {result:?}"
        );
    }
}

#[tokio::test]
async fn a_daemon_gets_sigterm_and_time_to_use_it() {
    for backend in all() {
        let rig = rig(backend).await;
        let daemon =
            "trap 'sleep 0.3; echo tidied; exit' TERM; touch up; while :; do sleep 0.05; done";
        let start = format!("{DETACHED} sh -c \"{daemon}\" &");
        // macOS loses a process that leaves both its session and its parent between two looks.
        let start = if cfg!(target_os = "linux") {
            format!("({start})")
        } else {
            format!("{start} sleep 2")
        };
        let (end, output) = rig
            .sh(&format!("{start}; until [ -e up ]; do sleep 0.01; done"))
            .await;
        assert_eq!(end, End::Exited(0), "{backend}");
        assert!(
            output.contains("tidied") && !rig.is_held(),
            "{backend}: {output}"
        );
    }
}

#[tokio::test]
async fn a_tree_that_ignores_sigterm_is_killed() {
    let check = async |backend| {
        let rig = rig(backend).await;
        let (end, _) = rig
            .sh(&format!(
                "trap '' TERM; {DETACHED} sh -c 'echo stop; sleep 100' & sleep 100"
            ))
            .await;
        assert_eq!((end, rig.is_held()), (End::Stopped, false), "{backend}");
    };
    let confined = async {
        for backend in CONFINED {
            check(backend).await;
        }
    };
    tokio::join!(confined, check(Backend::None));
}

#[tokio::test]
#[cfg_attr(not(target_os = "linux"), ignore = "it takes the pipe from /proc")]
async fn a_process_that_the_supervisor_cannot_find_does_not_hold_the_program_by_its_pipe() {
    let rig = rig(Backend::None).await;
    let script = "echo $$; until [ -e go ]; do sleep 0.01; done; seq 20000";
    let mut stray = None;
    let mut lines = 0;
    let mut on_line = |_, line: &[u8]| {
        stray.get_or_insert_with(|| {
            let pipe = format!("/proc/{}/fd/1", String::from_utf8_lossy(line).trim());
            let pipe = fs::File::options().write(true).open(pipe).unwrap();
            fs::write(rig.root.path().join("work/go"), "").unwrap();
            pipe
        });
        lines += 1;
        Flow::Continue
    };
    let finished = rig
        .sandbox
        .run(
            &rig.launch.shell(script),
            &CancellationToken::new(),
            &mut on_line,
        )
        .await;
    assert_eq!((finished.unwrap().end, lines), (End::Exited(0), 20001));
}

#[tokio::test]
async fn silence_and_time_each_end_a_program() {
    let mut rig = rig(CONFINED[CONFINED.len() - 1]).await;
    rig.launch.silence = Duration::from_millis(200);
    assert_eq!(rig.sh("sleep 100").await.0, End::Silent);
    rig.launch.silence = Duration::from_secs(60);
    rig.launch.timeout = Duration::from_millis(200);
    assert_eq!(rig.sh("yes").await.0, End::TimedOut);
}

#[tokio::test]
async fn a_huge_output_leaves_a_bounded_redacted_log_that_says_what_was_cut() {
    let mut rig = rig(CONFINED[0]).await;
    let log = rig.root.path().join("log");
    rig.launch.log = Some(log.clone());
    rig.launch.secrets = Secrets::default().with(["swordfish-1".into()]);
    let launch = rig
        .launch
        .shell("echo first; head -c 36000000 /dev/zero; echo; echo last swordfish-1");
    let mut longest = 0;
    let mut on_line = |_, line: &[u8]| {
        longest = longest.max(line.len());
        Flow::Continue
    };
    rig.sandbox
        .run(&launch, &CancellationToken::new(), &mut on_line)
        .await
        .unwrap();
    let log = fs::read_to_string(log).unwrap();
    assert!(longest <= 128 << 10 && log.len() < 33 << 20);
    assert!(
        log.starts_with("first\n")
            && log.contains("[greenlit cut ")
            && log.ends_with("last [redacted]\n")
    );
}

#[tokio::test]
async fn the_deepest_rule_decides_and_a_symlink_opens_nothing() {
    for backend in CONFINED {
        let mut rig = rig(backend).await;
        let root = rig.root.path().to_owned();
        for file in [
            "tools/open",
            "tools/token",
            "tools/repo/secret",
            "tools/repo/shared/open",
        ] {
            fs::create_dir_all(root.join(file).parent().unwrap()).unwrap();
            fs::write(root.join(file), format!("{file}\n")).unwrap();
        }
        std::os::unix::fs::symlink("repo/secret", root.join("tools/link")).unwrap();
        std::os::unix::fs::symlink("tools", root.join("alias")).unwrap();
        rig.launch
            .policy
            .read
            .extend([root.join("alias"), root.join("tools/repo/shared")]);
        rig.launch
            .policy
            .hide
            .extend([root.join("tools/repo"), root.join("tools/token")]);
        let script = "exec 2>/dev/null; cd ../alias; cat open token link repo/secret repo/shared/open; echo x >> open";
        assert_eq!(
            rig.sh(script).await.1,
            "tools/open\ntools/repo/shared/open\n",
            "{backend}"
        );
        assert_eq!(
            fs::read_to_string(root.join("tools/open")).unwrap(),
            "tools/open\n"
        );
    }
}

#[tokio::test]
#[cfg_attr(not(target_os = "linux"), ignore = "it asks /proc")]
async fn a_program_gets_a_terminal_of_its_own_and_cannot_reach_its_supervisor() {
    for backend in CONFINED {
        let mut rig = rig(backend).await;
        rig.launch.policy.network = Network::Host;
        assert_eq!(
            rig.sh("script -qec tty /dev/null").await.1.trim(),
            "/dev/pts/0",
            "{backend}"
        );
        let (end, _) = rig
            .sh("cat /proc/$PPID/environ || readlink /proc/$PPID/fd/0 || exit 9")
            .await;
        assert_eq!(end, End::Exited(9), "{backend}");
    }
}

#[tokio::test]
async fn a_toolchain_on_path_is_readable_but_not_its_credentials_nor_the_rest_of_home() {
    for backend in CONFINED {
        let mut rig = rig(backend).await;
        let home = rig.root.path().join("home");
        let files = [
            ".cargo/bin/cargo",
            ".cargo/registry/crate",
            ".cargo/credentials.toml",
            ".ssh/id",
            "app/bin/x",
            "app/notes",
        ];
        for file in files {
            fs::create_dir_all(home.join(file).parent().unwrap()).unwrap();
            fs::write(home.join(file), format!("{file}\n")).unwrap();
        }
        let home = home.display();
        let variables = [
            ("HOME", format!("{home}")),
            (
                "PATH",
                format!("{home}/.cargo/bin:{home}/app/bin:{home}:/usr/bin"),
            ),
        ];
        let policy = Policy::for_user(
            &variables
                .into_iter()
                .map(|(name, value)| (name.into(), value))
                .collect(),
            &[],
        );
        rig.launch.policy = Policy {
            write: rig.launch.policy.write.clone(),
            ..policy
        };
        let (_, output) = rig
            .sh(&format!(
                "for f in {}; do cat {home}/$f; done 2>/dev/null",
                files.join(" ")
            ))
            .await;
        assert_eq!(
            output, ".cargo/bin/cargo\n.cargo/registry/crate\napp/bin/x\n",
            "{backend}"
        );
    }
}

greenlit_sandbox::errand!(static UNRULY = Errand { name: "unruly", memory_mb: 32, seconds: 1, work: misbehave });

fn misbehave(how: Vec<u8>) -> Vec<u8> {
    let started = std::time::Instant::now();
    match &how[..] {
        b"hoard" => drop(std::hint::black_box(vec![1_u8; 64 << 20])),
        b"spin" => while started.elapsed() < Duration::from_secs(60) {},
        b"panic" => panic!("as asked"),
        _ => {}
    }
    how
}

#[test]
fn an_errand_gives_its_answer_or_says_which_cap_it_met() {
    assert_eq!(UNRULY.run(&[7; 1 << 20]).unwrap().len(), 1 << 20);
    if cfg!(target_os = "linux") {
        assert!(matches!(UNRULY.run(b"hoard"), Err(Failure::Memory)));
    }
    assert!(matches!(UNRULY.run(b"spin"), Err(Failure::Time)));
    assert!(matches!(UNRULY.run(b"panic"), Err(Failure::Crashed)));
}
