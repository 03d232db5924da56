//! Connecting the model that works on new jobs.

use greenlit_app::views::model::{self, Workers};
use greenlit_author::connect;
use greenlit_runs::workers::Model;
use schemars::JsonSchema;
use serde::Deserialize;

use super::Nothing;
use super::home::existing;
use crate::panel::call::Call;
use crate::panel::problem::{Problem, Result};
use crate::panel::route::Route;

pub fn routes() -> Vec<Route> {
    vec![
        Route::get(
            "/model",
            "Who works on new jobs, and which workers can start here",
            show,
        ),
        Route::change(
            "/model",
            "Choose who works on new jobs, with no trial",
            choose,
        ),
        Route::change(
            "/model/try",
            "Ask a worker one question, and choose it for new jobs if it answers",
            try_out,
        ),
    ]
}

async fn show(call: &Call, _: Nothing) -> Result<Workers> {
    Ok(model::of(call.profile())?)
}

async fn choose(call: &Call, chosen: Model) -> Result<Workers> {
    call.expect(&model::of(call.profile())?.version)?;
    connect::connect(call.profile().as_owner()?, chosen)?;
    show(call, Nothing {}).await
}

/// A model as a person types it.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default, deny_unknown_fields)]
struct Trying {
    provider: Option<String>,
    model: Option<String>,
    base_url: Option<String>,
    /// Dollars per million tokens of input and of output, as in `3, 15`.
    price: Option<String>,
    command: Option<String>,
    api_key: Option<String>,
    /// Each may start with `~/`.
    read: Vec<String>,
    env: Vec<String>,
    /// The folder to try it in. By default an empty one.
    folder: Option<String>,
}

fn price(typed: &str) -> Result<(f64, f64)> {
    let words = typed.split([',', ' ', '$']).filter(|word| !word.is_empty());
    match words.map(str::parse).collect::<Vec<_>>()[..] {
        [Ok(input), Ok(output)] => Ok((input, output)),
        _ => Err(Problem::bad("the price is two numbers, as in `3, 15`")),
    }
}

async fn try_out(call: &Call, typed: Trying) -> Result<Workers> {
    call.expect(&model::of(call.profile())?.version)?;
    let readable = |typed: &String| {
        let path = call.path(typed, &call.app.dir)?.canonicalize();
        let path =
            path.map_err(|error| Problem::bad(format!("{typed} cannot be read: {error}")))?;
        Ok(path.to_string_lossy().into_owned())
    };
    let model = Model {
        price: typed.price.as_deref().map(price).transpose()?,
        read: typed.read.iter().map(readable).collect::<Result<_>>()?,
        provider: typed.provider,
        model: typed.model,
        base_url: typed.base_url,
        command: typed.command,
        api_key: typed.api_key,
        env: typed.env,
        has_answered: false,
    };
    let dir = typed
        .folder
        .map(|folder| existing(call, &folder))
        .transpose()?;
    connect::try_and_connect(
        call.profile().as_owner()?,
        model,
        dir.as_deref(),
        call.controls(),
    )
    .await?;
    show(call, Nothing {}).await
}
