//! A repository's forge, and whether it has CI.

use greenlit_app::tasks::connect_forge;
use greenlit_app::views::repository::{self, Repository};
use greenlit_tasks::TaskService;
use schemars::JsonSchema;
use serde::Deserialize;

use super::Nothing;
use crate::panel::call::Call;
use crate::panel::problem::{Problem, Result};
use crate::panel::route::Route;

pub fn routes() -> Vec<Route> {
    vec![
        Route::get(
            "/repos/{repo}",
            "A repository's forge, which is asked whether it lets greenlit in",
            async |call: &Call, _: Nothing| Ok(repository::of(&call.task_service().await?).await),
        ),
        Route::change(
            "/repos/{repo}/ci",
            "Require CI, or say that there is none",
            ci,
        ),
        Route::change(
            "/repos/{repo}/forge",
            "Connect a forge, if it lets greenlit in",
            forge,
        ),
    ]
}

async fn seen(call: &Call) -> Result<TaskService<'_>> {
    let service = call.task_service().await?;
    call.expect(&repository::version_of(&service))
        .map(|()| service)
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Requiring {
    required: bool,
}

async fn ci(call: &Call, Requiring { required }: Requiring) -> Result<Repository> {
    let mut service = seen(call).await?;
    let value = if required { "required" } else { "none" };
    service
        .settings
        .set(call.profile().as_owner()?, "ci", Some(value))
        .await?;
    service.reload()?;
    Ok(repository::of(&service).await)
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Hosting {
    /// The repository's on the forge, or a remote's name, or `local`.
    address: String,
    /// `github`, `gitea` or `gitlab`, where the address does not tell.
    kind: Option<String>,
    /// It is never given back.
    token: Option<String>,
}

async fn forge(
    call: &Call,
    Hosting {
        address,
        kind,
        token,
    }: Hosting,
) -> Result<Repository> {
    let mut service = seen(call).await?;
    let kind = kind
        .map(|kind| kind.parse())
        .transpose()
        .map_err(Problem::bad)?;
    connect_forge(
        call.profile().as_owner()?,
        &mut service,
        (address.trim(), kind),
        token,
    )
    .await?;
    Ok(repository::of(&service).await)
}
