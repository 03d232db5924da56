//! The web panel and its API. It is a view of the journals and the store, and a caller of the same
//! operations as the commands.

mod api;
mod assets;
mod call;
mod guard;
mod metrics;
mod openapi;
mod problem;
mod route;
mod streams;

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::net::{IpAddr, SocketAddr, TcpListener};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use greenlit_app::interviews::Interviews;
use greenlit_core::ids::{RunId, TaskId};
use greenlit_core::record::Backend;
use greenlit_error::{Error, Result};
use greenlit_fs::{At, files};
use greenlit_git::Repo;
use greenlit_runs::{Controls, places};
use greenlit_store::Profile;
use serde::{Deserialize, Serialize};
use tokio::sync::{Semaphore, watch};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use url::Url;

use self::guard::Guard;

pub const USUAL_PORT: u16 = 7447;
const ADDRESS_VERSION: u32 = 1;
/// Runs, projects, tasks and interviews that were started here, and have not ended.
const MOST_LASTING: usize = 64;
/// The task service's futures are large, most of all in a debug build.
const STACK: usize = 16 << 20;

pub struct Options {
    pub listen: IpAddr,
    /// With none, the usual one, or else any that is free.
    pub port: Option<u16>,
    /// Under which a proxy in front serves it.
    pub origins: Vec<Url>,
    pub backend: Option<Backend>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Address {
    version: u32,
    /// It holds the token, and signs a browser in.
    pub url: String,
    pub origin: String,
    pub token: String,
}

/// What all requests share.
struct App {
    profile: Profile,
    dir: PathBuf,
    backend: Option<Backend>,
    guard: Guard,
    halt: CancellationToken,
    work: TaskTracker,
    lasting: Arc<Semaphore>,
    /// What a change is being made to.
    busy: Mutex<BTreeSet<String>>,
    /// What each decision that takes a while is busy with.
    deciding: Mutex<BTreeMap<RunId, String>>,
    /// What halts each task that is being taken further here.
    driving: Mutex<BTreeMap<TaskId, CancellationToken>>,
    /// Counts what has changed in this process alone.
    changes: Mutex<u64>,
    pulse: watch::Sender<String>,
    interviews: Interviews,
    patches: api::changes::Patches,
}

impl App {
    fn controls(&self) -> Controls<'_> {
        Controls {
            observer: &|_, _| {},
            halt: &self.halt,
            backend: self.backend,
        }
    }

    fn changed(&self) {
        *lock(&self.changes) += 1;
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

pub struct Panel {
    pub address: Address,
    listener: TcpListener,
    app: Arc<App>,
    /// The locks of the one panel of the state folder whose token is in it.
    published: Option<[File; 2]>,
}

fn listen(options: &Options) -> Result<TcpListener> {
    let on = |port| TcpListener::bind(SocketAddr::new(options.listen, port));
    options
        .port
        .map_or_else(|| on(USUAL_PORT).or_else(|_| on(0)), on)
        .map_err(|error| {
            let place = SocketAddr::new(options.listen, options.port.unwrap_or(USUAL_PORT));
            Error::refused(
                format!("cannot listen on {place}: {error}"),
                "name another --port, or 0 for any that is free",
            )
        })
}

/// Of the panel that is running on this state folder.
pub fn address(profile: &Profile) -> Result<Address> {
    profile.as_owner()?;
    let dir = profile.home.panel();
    let stored = match files::try_lock(&dir.join("address.lock"))? {
        Some(_) => None,
        None => std::fs::read(dir.join("address.json"))
            .ok()
            .and_then(|bytes| serde_json::from_slice(&bytes).ok()),
    };
    stored.ok_or_else(|| Error::refused("no panel is running", "start one: greenlit serve"))
}

/// Nothing, if another panel has the folder. The second lock says that the address is this panel's: until it is
/// written, the file may be that of one that was killed.
async fn publish(address: &Address, folder: &Path) -> Result<Option<[File; 2]>> {
    // Long enough for a panel that is just ending.
    let wait = Duration::from_millis(200);
    let Ok(owned) = tokio::time::timeout(wait, files::lock(&folder.join("lock"))).await else {
        return Ok(None);
    };
    let owned = owned?;
    files::write_whole(&folder.join("token"), address.token.as_bytes())?;
    files::write_whole(
        &folder.join("address.json"),
        &serde_json::to_vec(address).at(folder)?,
    )?;
    Ok(Some([
        files::lock(&folder.join("address.lock")).await?,
        owned,
    ]))
}

impl Panel {
    /// The token is new each time. While no panel runs, a worker could take its port and be sent
    /// the last one.
    pub async fn open(
        profile: &Profile,
        dir: &Path,
        options: Options,
        halt: &CancellationToken,
    ) -> Result<Self> {
        profile.as_owner()?;
        let listener = listen(&options)?;
        let bound = listener
            .set_nonblocking(true)
            .and_then(|()| listener.local_addr())
            .at("the panel's port")?;
        let guard = Guard::new(bound, &options.origins)?;
        let origin = guard.origin();
        let token = guard.token().to_owned();
        let address = Address {
            version: ADDRESS_VERSION,
            url: format!("{origin}/?token={token}"),
            origin,
            token,
        };
        let published = publish(&address, &profile.home.panel()).await?;
        if Repo::discover(dir, &profile.variables)
            .await
            .is_ok_and(|repo| repo.root().to_str().is_some())
        {
            places::pick(profile.as_owner()?, dir).await?;
        }
        let app = App {
            profile: profile.clone(),
            dir: dir.to_owned(),
            backend: options.backend,
            guard,
            interviews: Interviews::new(profile.home.clone(), halt.clone()),
            halt: halt.child_token(),
            work: TaskTracker::new(),
            lasting: Arc::new(Semaphore::new(MOST_LASTING)),
            busy: Mutex::default(),
            deciding: Mutex::default(),
            driving: Mutex::default(),
            changes: Mutex::default(),
            pulse: watch::Sender::default(),
            patches: Mutex::default(),
        };
        Ok(Self {
            address,
            listener,
            app: app.into(),
            published,
        })
    }

    /// Until it is halted, and then until what it started has stopped. It has threads of its own,
    /// so that neither it nor the scheduler's runs wait for the other.
    pub async fn serve(self) -> Result<()> {
        let Self {
            listener,
            app,
            published,
            ..
        } = self;
        let folder = app.profile.home.panel();
        let serve = move || {
            let runtime = tokio::runtime::Builder::new_multi_thread()
                .worker_threads(2)
                .thread_stack_size(STACK)
                .enable_all()
                .build()?;
            runtime.block_on(async {
                let served = axum::serve(
                    tokio::net::TcpListener::from_std(listener)?,
                    route::router(&app),
                );
                // A graceful end would wait for a browser that has stopped reading.
                tokio::spawn(served.into_future());
                app.halt
                    .run_until_cancelled(streams::keep_pulse(&app))
                    .await;
                app.work.close();
                app.work.wait().await;
                Ok::<_, std::io::Error>(())
            })
        };
        let served = tokio::task::spawn_blocking(serve)
            .await
            .map_err(std::io::Error::other)
            .flatten()
            .at("the panel");
        if published.is_some() {
            ["token", "address.json"]
                .iter()
                .try_for_each(|name| files::remove(&folder.join(name)))?;
        }
        Ok(served?)
    }
}
