//! The owner's route. A machine signs its hello and its claim, and all else bears the secret of the
//! claim that stands.

use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use axum::extract::{DefaultBodyLimit, FromRequestParts, Path, Request, State};
use axum::http::request::Parts;
use axum::http::{HeaderMap, StatusCode, header};
use axum::middleware::{Next, from_fn};
use axum::response::{IntoResponse, Response};
use axum::routing::{post, put};
use axum::{Json, Router};
use futures::TryStreamExt;
use greenlit_core::event::Entry;
use greenlit_core::ids::{MOST_LABELS, ObjectId, RunId};
use greenlit_core::words;
use greenlit_fs::At;
use greenlit_git::Part;
use greenlit_runs::fleet_status::Seen;
use greenlit_runs::orders;
use greenlit_runs::orders::Ending;
use greenlit_trust::machines;
use greenlit_trust::machines::Signed;
use jiff::Timestamp;
use serde::Deserialize;
use tempfile::TempPath;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::time::Instant;
use tokio_util::io::{ReaderStream, StreamReader};

use crate::custody::Refusal;
use crate::owned::{App, Kept};
use crate::parcel::Parcel;
use crate::support::lock;
use crate::wire::{Asking, Claiming, Hello, News, PART, ROOT, Welcome};

const LONGEST_SIGNED: usize = 16 << 10;
const LONGEST_JSON: usize = 64 << 20;
const LONGEST_LOG: u64 = 64 << 20;
const LONGEST_WORK: u64 = 8 << 30;
const LONGEST_WAIT: Duration = Duration::from_mins(2);
/// So many keys that nobody has trusted are listed, for the person who is about to.
const MOST_STRANGERS: usize = 20;

pub fn router(app: &Arc<App>) -> Router {
    let of_an_attempt = Router::new()
        .route("/seeds", post(seeds))
        .route("/part", post(part))
        .route("/hidden", post(hidden))
        .route("/work", put(work))
        .route("/logs/{name}", put(log))
        .route("/entries", post(entries))
        .route("/news", post(news))
        .route("/release", post(release))
        .route("/end", post(end))
        .layer(DefaultBodyLimit::max(LONGEST_JSON));
    let signed = Router::new()
        .route("/hello", post(hello))
        .route("/claim", post(claim));
    let all = signed
        .layer(DefaultBodyLimit::max(LONGEST_SIGNED))
        .nest("/runs/{run}", of_an_attempt);
    let unknown = async || {
        (
            StatusCode::NOT_FOUND,
            "this owner does not know that route; are both the same greenlit?",
        )
    };
    Router::new()
        .nest(ROOT, all)
        .fallback(unknown)
        .layer(from_fn(to_the_end))
        .with_state(app.clone())
}

/// A machine that hangs up must not leave the books half written.
async fn to_the_end(request: Request, next: Next) -> Response {
    tokio::spawn(next.run(request))
        .await
        .unwrap_or_else(|_| StatusCode::INTERNAL_SERVER_ERROR.into_response())
}

struct No(StatusCode, String);

type Answer<T> = Result<T, No>;

impl IntoResponse for No {
    fn into_response(self) -> Response {
        (self.0, self.1).into_response()
    }
}

impl From<Refusal> for No {
    fn from(refusal: Refusal) -> Self {
        let status = match &refusal {
            Refusal::Over => StatusCode::GONE,
            Refusal::Fenced => StatusCode::CONFLICT,
            Refusal::Untrusted(_) => StatusCode::FORBIDDEN,
            Refusal::Invalid(_) | Refusal::Failed(_) => StatusCode::UNPROCESSABLE_ENTITY,
        };
        Self(status, refusal.to_string())
    }
}

impl From<greenlit_fs::Error> for No {
    fn from(error: greenlit_fs::Error) -> Self {
        greenlit_git::Error::from(error).into()
    }
}

impl From<greenlit_git::Error> for No {
    fn from(error: greenlit_git::Error) -> Self {
        Refusal::from(error).into()
    }
}

fn unsigned() -> No {
    No(
        StatusCode::UNAUTHORIZED,
        "that is not signed for this owner".into(),
    )
}

impl App {
    fn kept(&self, run: &RunId) -> Answer<Arc<Kept>> {
        match lock(&self.kept).get(run) {
            Some(kept) => Ok(kept.clone()),
            None if orders::has_order(&self.profile.home, run) => Err(No(
                StatusCode::SERVICE_UNAVAILABLE,
                "the owner is starting".into(),
            )),
            None => Err(Refusal::Over.into()),
        }
    }

    fn spare(&self) -> Answer<TempPath> {
        Ok(
            tempfile::NamedTempFile::new_in(orders::scratch(&self.profile.home))
                .at(orders::scratch(&self.profile.home))?
                .into_temp_path(),
        )
    }

    async fn spool(&self, body: Body, longest: u64) -> Answer<TempPath> {
        let spare = self.spare()?;
        let mut file = tokio::fs::File::create(&spare).await.at(&spare)?;
        let mut body = StreamReader::new(body.into_data_stream().map_err(std::io::Error::other))
            .take(longest + 1);
        if tokio::io::copy(&mut body, &mut file).await.at(&spare)? > longest {
            return Err(No(
                StatusCode::PAYLOAD_TOO_LARGE,
                format!("it is over {} MiB", longest >> 20),
            ));
        }
        Ok(file.flush().await.at(&spare).map(|()| spare)?)
    }
}

/// A request of the attempt that has the run. Nothing of its body has been read.
struct Attempt(Arc<Kept>, String);

#[derive(Deserialize)]
struct Place {
    run: RunId,
    #[serde(default)]
    name: String,
}

impl FromRequestParts<Arc<App>> for Attempt {
    type Rejection = No;

    async fn from_request_parts(parts: &mut Parts, app: &Arc<App>) -> Answer<Self> {
        let bearer = parts
            .headers
            .get(header::AUTHORIZATION)
            .and_then(|value| value.to_str().ok());
        let pass = bearer
            .and_then(|value| value.strip_prefix("Bearer "))
            .ok_or_else(unsigned)?
            .to_owned();
        let Path(Place { run, .. }) = Path::from_request_parts(parts, app)
            .await
            .map_err(|_| Refusal::Over)?;
        let kept = app.kept(&run)?;
        kept.custody.hears(&pass, false).await?;
        *lock(&kept.heard) = Instant::now();
        Ok(Self(kept, pass))
    }
}

async fn hello(State(app): State<Arc<App>>, Json(signed): Json<Signed>) -> Answer<Json<Welcome>> {
    let is_for_us =
        |(hello, _): &(Hello, _)| hello.owner == app.id && hello.labels.len() <= MOST_LABELS;
    let (
        Hello {
            namespace,
            labels,
            slots,
            ..
        },
        key,
    ) = signed.open().filter(is_for_us).ok_or_else(unsigned)?;
    let trusted = machines::trusted_machines(&app.profile.home).map_err(Refusal::from)?;
    let at = Timestamp::now();
    let name = trusted
        .iter()
        .find(|(_, trusted)| **trusted == key)
        .map(|(name, _)| name.clone());
    if name.is_some() && namespace != app.namespace {
        return Err(Refusal::Invalid(format!(
            "its runs are in another namespace; give --temporal-namespace {}",
            app.namespace
        ))
        .into());
    }
    let until = if slots == 0 { at } else { at + app.heartbeat };
    let was_there = {
        let (all, has_changed) = &mut *lock(&app.seen);
        let is_replaced =
            |seen: &mut Seen| seen.key == key && (seen.labels == labels || seen.until <= at);
        let was_there = all
            .extract_if(.., is_replaced)
            .filter(|seen| seen.until > at)
            .count()
            > 0;
        if name.is_none() {
            let known: std::collections::BTreeSet<_> = trusted.values().collect();
            let mut room = 0..MOST_STRANGERS - 1;
            all.retain(|seen| {
                known.contains(&seen.key) || (seen.until > at && room.next().is_some())
            });
        }
        all.push(Seen {
            key: key.clone(),
            labels: labels.clone(),
            slots,
            at,
            until,
        });
        *has_changed = true;
        was_there
    };
    let name = name.ok_or(Refusal::Untrusted(key))?;
    if was_there != (slots > 0) {
        app.store_seen();
        (app.tell)(&match slots {
            0 => format!("{name} is leaving."),
            _ => format!("{name} is there, with {}.", words::labels(&labels)),
        });
    }
    Ok(Json(Welcome {
        name,
        again_in_ms: app.heartbeat.as_millis() as u64 / 3,
    }))
}

async fn claim(State(app): State<Arc<App>>, Json(signed): Json<Signed>) -> Answer<Json<Parcel>> {
    let is_for_us = |(claiming, _): &(Claiming, _)| claiming.owner == app.id;
    let (
        Claiming {
            ticket,
            attempt,
            pass,
            ..
        },
        key,
    ) = signed.open().filter(is_for_us).ok_or_else(unsigned)?;
    let kept = app.kept(&ticket.run)?;
    if kept.custody.handover != ticket.handover {
        return Err(Refusal::Over.into());
    }
    let is_heard = lock(&kept.heard).elapsed() < app.heartbeat / 2;
    let parcel = kept.custody.claim(attempt, key, pass, is_heard).await?;
    *lock(&kept.heard) = Instant::now();
    Ok(Json(parcel))
}

/// The file can be deleted at once.
async fn send(file: &std::path::Path) -> Answer<Body> {
    Ok(Body::from_stream(ReaderStream::with_capacity(
        tokio::fs::File::open(file).await.at(file)?,
        256 << 10,
    )))
}

async fn seeds(
    State(app): State<Arc<App>>,
    Attempt(kept, pass): Attempt,
    Json(had): Json<Vec<ObjectId>>,
) -> Answer<Body> {
    let spare = app.spare()?;
    kept.custody.write_seeds(&pass, &had, &spare).await?;
    send(&spare).await
}

async fn part(
    State(app): State<Arc<App>>,
    Attempt(kept, pass): Attempt,
    Json(part): Json<Part>,
) -> Answer<Body> {
    let spare = app.spare()?;
    send(&kept.custody.file_of(&pass, &part, &spare).await?).await
}

async fn hidden(Attempt(kept, pass): Attempt) -> Answer<Vec<u8>> {
    Ok(kept.custody.hidden(&pass).await?)
}

async fn work(
    State(app): State<Arc<App>>,
    Attempt(kept, pass): Attempt,
    headers: HeaderMap,
    body: Body,
) -> Answer<()> {
    let part = headers
        .get(PART)
        .map(|part| serde_json::from_slice::<Part>(part.as_bytes()))
        .transpose();
    let part = part.map_err(|error| Refusal::Invalid(error.to_string()))?;
    Ok(kept
        .custody
        .take_work(&pass, part.as_ref(), &app.spool(body, LONGEST_WORK).await?)
        .await?)
}

async fn log(
    State(app): State<Arc<App>>,
    Attempt(kept, pass): Attempt,
    Path(place): Path<Place>,
    body: Body,
) -> Answer<()> {
    Ok(kept
        .custody
        .take_log(&pass, &place.name, &app.spool(body, LONGEST_LOG).await?)
        .await?)
}

async fn entries(Attempt(kept, pass): Attempt, Json(entries): Json<Vec<Entry>>) -> Answer<()> {
    Ok(kept.custody.append(&pass, &entries).await?)
}

async fn news(Attempt(kept, pass): Attempt, Json(asking): Json<Asking>) -> Answer<Json<News>> {
    let mut changes = kept.custody.changes.subscribe();
    kept.custody.hears(&pass, false).await?;
    tokio::select! {
        () = tokio::time::sleep(Duration::from_millis(asking.wait_ms).min(LONGEST_WAIT)) => {}
        () = kept.halt.cancelled(), if !asking.is_halting => {}
        _ = changes.changed() => {}
    }
    kept.custody.hears(&pass, true).await?;
    Ok(Json(News {
        halt: kept.halt.is_cancelled(),
    }))
}

async fn release(Attempt(kept, pass): Attempt) -> Answer<()> {
    Ok(kept.custody.release(&pass).await?)
}

async fn end(Attempt(kept, pass): Attempt, Json(ending): Json<Ending>) -> Answer<()> {
    Ok(kept.custody.end(&pass, ending).await?)
}
