//! A route of the API, and how a request reaches its handler. The router and the description come
//! from the same table.

use std::collections::BTreeMap;
use std::sync::Arc;

use axum::body::Bytes;
use axum::extract::rejection::{BytesRejection, PathRejection};
use axum::extract::{DefaultBodyLimit, Path, RawQuery, State};
use axum::http::{HeaderMap, Method, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::{MethodFilter, get, on};
use axum::{Json, Router, middleware};
use futures::FutureExt;
use futures::future::LocalBoxFuture;
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::call::Call;
use super::problem::{Problem, Result};
use super::{App, api, guard, metrics, openapi, streams};

const LARGEST_BODY: usize = 1 << 20;

type Handler =
    Box<dyn for<'a> Fn(&'a Call, &'a [u8]) -> LocalBoxFuture<'a, Result<Value>> + Send + Sync>;
type Shape = Box<dyn Fn(&mut SchemaGenerator) -> Schema + Send + Sync>;

pub struct Route {
    pub method: Method,
    pub path: String,
    pub summary: &'static str,
    /// The query of a GET, and the body of anything else.
    pub input: Shape,
    pub output: Shape,
    pub needs_version: bool,
    /// No other such route runs on its subject until it has answered.
    pub is_exclusive: bool,
    handler: Handler,
}

impl Route {
    fn new<I, O>(
        method: Method,
        path: &str,
        summary: &'static str,
        handle: impl AsyncFn(&Call, I) -> Result<O> + Copy + Send + Sync + 'static,
    ) -> Self
    where
        I: DeserializeOwned + JsonSchema + 'static,
        O: Serialize + JsonSchema + 'static,
    {
        let is_query = method == Method::GET;
        let handler: Handler = Box::new(move |call, input| {
            async move {
                let input = match input {
                    query if is_query => {
                        serde_urlencoded::from_bytes(query).map_err(Problem::bad)?
                    }
                    body => {
                        let object = if body.is_empty() {
                            Ok(serde_json::Map::new())
                        } else {
                            serde_json::from_str(&encoding_rs::UTF_8.decode(body).0)
                        };
                        object
                            .and_then(|object| serde_json::from_value(Value::Object(object)))
                            .map_err(Problem::bad)?
                    }
                };
                let output = serde_json::to_value(handle(call, input).await?);
                output.map_err(|error| {
                    Problem::refused(error.to_string(), "use paths that are UTF-8")
                })
            }
            .boxed_local()
        });
        let input = Box::new(I::json_schema);
        let output = Box::new(SchemaGenerator::subschema_for::<O>);
        Self {
            method,
            path: format!("/api{path}"),
            summary,
            input,
            output,
            needs_version: false,
            is_exclusive: false,
            handler,
        }
    }

    pub fn get<I: DeserializeOwned + JsonSchema + 'static, O: Serialize + JsonSchema + 'static>(
        path: &str,
        summary: &'static str,
        handle: impl AsyncFn(&Call, I) -> Result<O> + Copy + Send + Sync + 'static,
    ) -> Self {
        Self::new(Method::GET, path, summary, handle)
    }

    /// Makes something new.
    pub fn post<I: DeserializeOwned + JsonSchema + 'static, O: Serialize + JsonSchema + 'static>(
        path: &str,
        summary: &'static str,
        handle: impl AsyncFn(&Call, I) -> Result<O> + Copy + Send + Sync + 'static,
    ) -> Self {
        Self::new(Method::POST, path, summary, handle)
    }

    /// Changes something that has a version. The handler holds that against `If-Match`, with [`Call::expect`].
    pub fn change<
        I: DeserializeOwned + JsonSchema + 'static,
        O: Serialize + JsonSchema + 'static,
    >(
        path: &str,
        summary: &'static str,
        handle: impl AsyncFn(&Call, I) -> Result<O> + Copy + Send + Sync + 'static,
    ) -> Self {
        Self {
            needs_version: true,
            is_exclusive: true,
            ..Self::post(path, summary, handle)
        }
    }
}

type Params = std::result::Result<Path<BTreeMap<String, String>>, PathRejection>;
type Body = std::result::Result<Bytes, BytesRejection>;

/// The task service's futures stay on one thread, and block it, so each call has its own. It goes on if its caller leaves.
async fn answer(
    app: Arc<App>,
    route: Arc<Route>,
    params: Params,
    headers: &HeaderMap,
    input: Bytes,
) -> Result<Response> {
    let params = params.map_err(Problem::bad)?.0;
    let version = headers
        .get(header::IF_MATCH)
        .map(|value| String::from_utf8_lossy(value.as_bytes()).into_owned());
    if route.needs_version && version.is_none() {
        let remedy = "send the `version` that you saw as `If-Match`, or `*` for whichever it is";
        return Err(Problem::new(
            StatusCode::PRECONDITION_REQUIRED,
            "no-version",
            "a change needs `If-Match`",
            remedy,
        ));
    }
    let version = version.filter(|_| route.needs_version);
    let (call, answered) = Call::begin(app.clone(), params, version, route.is_exclusive)?;
    let runtime = tokio::runtime::Handle::current();
    app.work.spawn_blocking(move || {
        let result = runtime.block_on((route.handler)(&call, &input));
        call.end(result, route.method != Method::GET);
    });
    let broken = |_| {
        Problem::new(
            StatusCode::INTERNAL_SERVER_ERROR,
            "failed",
            "greenlit failed in the middle of this",
            "look at what `greenlit serve` printed",
        )
    };
    let value = answered.await.map_err(broken)??;
    let tag = value["version"]
        .as_str()
        .map(|version| [(header::ETAG, format!("\"{version}\""))]);
    Ok((tag, Json(value)).into_response())
}

pub fn router(app: &Arc<App>) -> Router {
    let mut router = Router::new()
        .route(openapi::PATH, get(async || Json(openapi::description())))
        .route(streams::OF_ALL, get(streams::of_all))
        .route(streams::OF_A_RUN, get(streams::of_a_run))
        .route(metrics::PATH, get(metrics::answer));
    for route in api::table().into_iter().map(Arc::new) {
        let path = route.path.clone();
        let is_get = route.method == Method::GET;
        let handler = move |State(app),
                            params: Params,
                            RawQuery(query),
                            headers: HeaderMap,
                            body: Body| async move {
            let too_large = |refused: BytesRejection| {
                Problem::new(
                    refused.status(),
                    "bad-request",
                    refused.body_text(),
                    "send at most 1 MiB",
                )
            };
            let input = if is_get {
                query.unwrap_or_default().into()
            } else {
                body.map_err(too_large)?
            };
            answer(app, route, params, &headers, input).await
        };
        router = router.route(
            &path,
            on(
                if is_get {
                    MethodFilter::GET
                } else {
                    MethodFilter::POST
                },
                handler,
            ),
        );
    }
    let wrong_method = async || {
        (
            StatusCode::METHOD_NOT_ALLOWED,
            Json(json!({ "error": "bad-request", "message": "this route has no such method" })),
        )
    };
    router
        .method_not_allowed_fallback(wrong_method)
        .fallback(async || Problem::missing("route"))
        .layer(DefaultBodyLimit::max(LARGEST_BODY))
        .layer(middleware::from_fn_with_state(app.clone(), guard::admit))
        .with_state(app.clone())
}
