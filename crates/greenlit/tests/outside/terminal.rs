//! greenlit under tmux, with a server of the test's own.

use std::process::Command;

use greenlit_testkit::{Running, World, wait_until};

pub struct Terminal(Box<dyn Fn() -> Command>);

impl Terminal {
    pub fn start(world: &mut World, arguments: &str) -> Self {
        Self::of_line(world, &format!("greenlit {arguments}"))
    }

    pub fn of_line(world: &mut World, line: &str) -> Self {
        world
            .set("SHELL", "/bin/sh")
            .tools(&["tmux"])
            .link("greenlit", env!("CARGO_BIN_EXE_greenlit").as_ref());
        let root = world.root.clone();
        let repo = world.repo.clone();
        let env = world.env.clone();
        let terminal = Self(Box::new(move || {
            let mut command = Command::new(root.join("bin/tmux"));
            command
                .current_dir(&repo)
                .env_clear()
                .envs(&env)
                .args(["-u", "-f", "/dev/null", "-S"])
                .arg(root.join("tmux"));
            command
        }));
        terminal.tmux(&[
            "new-session",
            "-d",
            "-x",
            "120",
            "-y",
            "50",
            &format!("{line}; echo exit $?; read line"),
        ]);
        terminal
    }

    fn tmux(&self, words: &[&str]) -> String {
        Running::start(self.0().args(words)).wait().exits(0).stdout
    }

    pub fn screen(&self) -> String {
        self.tmux(&["capture-pane", "-p", "-J", "-S", "-"])
            .lines()
            .map(str::trim_end)
            .collect::<Vec<_>>()
            .join("\n")
    }

    /// Gives all that has been shown.
    #[track_caller]
    pub fn wait_for(&self, words: &str) -> String {
        wait_until(words, || {
            Some(self.screen())
                .is_some_and(|screen| screen.contains(words) || screen.contains("\nexit "))
        });
        let screen = self.screen();
        assert!(screen.contains(words), "expected {words:?} in\n{screen}");
        screen
    }

    /// Types a line, once the newest prompt is that of this question.
    #[track_caller]
    pub fn answer(&self, question: &str, line: &str) {
        let is_asked = |screen: &str| {
            let last = screen.trim_end().rsplit("\n\n").next().unwrap_or_default();
            let screen = screen.trim_end();
            screen.ends_with(['>', ':', ']', '$']) && last.contains(question)
        };
        wait_until(question, || {
            Some(self.screen())
                .is_some_and(|screen| is_asked(&screen) || screen.contains("\nexit "))
        });
        assert!(
            is_asked(&self.screen()),
            "expected {question:?} at the end of\n{}",
            self.screen()
        );
        self.tmux(&["send-keys", "-l", "--", line, ";", "send-keys", "Enter"]);
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        _ = self.0().arg("kill-server").output();
    }
}
