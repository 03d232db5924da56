//! What the owner sets for a repository: its forge, and whether it has CI.

use greenlit_tasks::TaskService;
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::json;

use super::action::{Action, Consequence, Field, FieldKind};
use super::badge::{Badge, Tone};
use super::place::{Place, version};
use crate::troubles;

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Repository {
    place: Place,
    version: String,
    /// Its address. Null where pull requests stay on this machine.
    forge: Option<String>,
    badge: Badge,
    /// Who greenlit is there, or why it cannot get in.
    access: String,
    has_ci: bool,
    forge_actions: Vec<Action>,
    ci_actions: Vec<Action>,
}

pub fn version_of(service: &TaskService<'_>) -> String {
    let team = &service.inputs.team;
    version(&json!([team.forge, team.has_ci()]))
}

/// It is below the repository's own route, wherever it is offered.
pub(crate) fn declaring_no_ci() -> Action {
    let about = "From now on, pull requests of this repository can be merged on the gate's word alone, with no CI to wait for.";
    Action::new("ci", "Say that there is no CI")
        .that(Consequence::Grants, about)
        .with("required", false)
}

/// It asks the forge.
pub async fn of(service: &TaskService<'_>) -> Repository {
    let team = &service.inputs.team;
    let site = team.forge.as_ref().map(|hosting| &hosting.site);
    let (badge, access) = match (site, service.forge.access().await) {
        (None, _) => (
            Badge::new("local", "local", Tone::Idle),
            "Pull requests stay on this machine, in plain git.".into(),
        ),
        (_, Ok(access)) => (
            Badge::new("ready", "ready", Tone::Good),
            format!(
                "As {}. The default branch is {}.",
                access.user, access.default_branch
            ),
        ),
        (_, Err(error)) => (
            Badge::new("", "no access", Tone::Bad),
            troubles::in_words(&error),
        ),
    };
    let kinds = [
        ("", "Tell by its address"),
        ("github", "GitHub"),
        ("gitea", "Gitea or Forgejo"),
        ("gitlab", "GitLab"),
    ];
    let label = if site.is_some() {
        "Change the forge or its token"
    } else {
        "Connect a forge"
    };
    let connect = Action::new("forge", label)
        .about("Branches are pushed there, and pull requests opened. The token is tried first, and stored encrypted.")
        .asking([
            Field::new("address", "The repository's address, or a remote's name", FieldKind::Text)
                .holding(site.map_or("origin".into(), |site| site.url.to_string()))
                .needed(),
            Field::new("kind", "Forge", FieldKind::Text)
                .among(kinds)
                .holding(site.map(|site| site.kind.to_string()).unwrap_or_default()),
            Field::new("token", "Token", FieldKind::Password)
                .hinting("Of an account that may push and open pull requests. Leave it empty to keep the one that is stored for this address."),
        ]);
    let local = Action::new("forge", "Keep pull requests here")
        .about("New pull requests stay on this machine. The forge's token stays stored.")
        .with("address", "local");
    let ci = match team.has_ci() {
        true => declaring_no_ci(),
        false => Action::new("ci", "Require CI").with("required", true),
    };
    Repository {
        place: Place::of(service.inputs.repo.root()),
        version: version_of(service),
        forge: site.map(|site| site.url.to_string()),
        badge,
        access,
        has_ci: team.has_ci(),
        forge_actions: [connect].into_iter().chain(site.map(|_| local)).collect(),
        ci_actions: vec![ci],
    }
}
