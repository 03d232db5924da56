//! How each agent CLI takes hooks.

use std::path::PathBuf;

use greenlit_sandbox::Variables;

pub struct Agent {
    /// Its program, which is also its name on greenlit's command line.
    pub name: &'static str,
    pub title: &'static str,
    /// The variable that moves its folder, and that folder's path below the variable's.
    moved_by: (&'static str, &'static str),
    /// In the home folder.
    folder: &'static str,
    file: &'static str,
    /// When the person has sent a prompt, and when the agent says that it is done.
    pub(super) events: [&'static str; 2],
    /// Of its `timeout`.
    pub(super) units_in_a_second: u64,
    /// The `decision` that sends it back to work.
    pub(super) refusal: &'static str,
    /// Makes its `mcp` command act for every repository.
    pub(super) user_scope: &'static [&'static str],
    /// What the person has yet to do.
    pub then: &'static str,
}

pub static ALL: [Agent; 3] = [
    Agent {
        name: "claude",
        title: "Claude Code",
        moved_by: ("CLAUDE_CONFIG_DIR", ""),
        folder: ".claude",
        file: "settings.json",
        events: ["UserPromptSubmit", "Stop"],
        units_in_a_second: 1,
        refusal: "block",
        user_scope: &["--scope", "user"],
        then: "",
    },
    Agent {
        name: "codex",
        title: "Codex",
        moved_by: ("CODEX_HOME", ""),
        folder: ".codex",
        file: "hooks.json",
        events: ["UserPromptSubmit", "Stop"],
        units_in_a_second: 1,
        refusal: "block",
        user_scope: &[],
        then: "Codex skips a hook until you trust it: type /hooks there once.",
    },
    Agent {
        name: "gemini",
        title: "Gemini CLI",
        moved_by: ("GEMINI_CLI_HOME", ".gemini"),
        folder: ".gemini",
        file: "settings.json",
        events: ["BeforeAgent", "AfterAgent"],
        units_in_a_second: 1000,
        refusal: "deny",
        user_scope: &["--scope", "user"],
        then: "",
    },
];

impl Agent {
    pub fn named(name: &str) -> Option<&'static Self> {
        ALL.iter()
            .find(|agent| agent.name.eq_ignore_ascii_case(name))
    }

    /// The file of the user's own hooks.
    pub fn settings(&self, variables: &Variables) -> Option<PathBuf> {
        let moved = variables
            .get(self.moved_by.0)
            .map(|folder| PathBuf::from(folder).join(self.moved_by.1));
        Some(
            moved
                .or_else(|| Some(variables.home()?.join(self.folder)))?
                .join(self.file),
        )
    }

    pub fn is_here(&self, variables: &Variables) -> bool {
        let has_a_folder = self
            .settings(variables)
            .is_some_and(|file| file.parent().is_some_and(|folder| folder.is_dir()));
        has_a_folder || variables.which(self.name).is_some()
    }
}
