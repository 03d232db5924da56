//! Runs with no job file.

use greenlit_testkit::Done;
use serde_json::Value;

use crate::gate::Project;

impl Project {
    /// `greenlit run GOAL --yes`, with a worker that runs these lines in its first attempt.
    pub(super) fn run_as_proposed(&self, worker: &str) -> Done {
        let script = format!("#!/bin/sh -e\n[ \"$GREENLIT_ATTEMPT\" = 1 ] || exit 0\n{worker}\n");
        self.world
            .write(self.world.root.join("bin/worker"), &script);
        self.world.sh("chmod +x ../bin/worker");
        let words = ["run", "Fix half", "--yes", "--json", "--command", "worker"];
        self.world.greenlit(&words)
    }

    /// Green as proposed, with these defences behind it.
    #[track_caller]
    pub(super) fn is_green_as_proposed(&self, defences: &[&str], worker: &str) -> Value {
        let door = self.run_as_proposed(worker).ends("green");
        let held = door["stages"][0]["defences"].as_array().unwrap();
        assert!(
            defences.iter().all(|name| held.contains(&(*name).into())),
            "{door:#}"
        );
        assert!(!held.contains(&"neighbours".into()), "{door:#}");
        door
    }

    #[track_caller]
    pub(super) fn is_doubted_by(&self, defence: &str, worker: &str) {
        let door = self.run(worker).ends("needs-review");
        let mut findings = door["findings"].as_array().into_iter().flatten();
        assert!(
            findings.any(|finding| finding["defence"] == defence),
            "{door:#}"
        );
    }
}
