//! A job's services, started afresh for one turn of the worker or one pass over the close.
//!
//! Each has a sandbox of its own, in which the tree is read-only: a service can be the candidate's
//! code, and it runs between the stages too, when nothing watches the tests' files.

use std::path::Path;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use greenlit_core::job::Service;
use greenlit_core::resources::Excess;
use greenlit_core::text;
use greenlit_fs::files;
use greenlit_git::Workspace;
use greenlit_sandbox::{End, Flow, Launch, Link, Policy, Sandbox};
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

use crate::{Error, Evidence, Gate, Result};

const POLL: Duration = Duration::from_millis(100);
const LINES_TOLD: usize = 15;

pub struct Services {
    running: Vec<Running>,
    stop: CancellationToken,
}

struct Running {
    service: Service,
    link: Link,
    /// Gives the end of the service's output.
    task: JoinHandle<String>,
    /// Set if it was stopped at a limit.
    excess: Arc<OnceLock<Excess>>,
}

impl Gate<'_> {
    /// Starts each service once the one before it is ready. The inner error says which did not
    /// start, and why.
    pub async fn start_services(
        &self,
        workspace: &Workspace,
        label: &str,
    ) -> Result<std::result::Result<Services, String>> {
        let mut services = Services {
            running: Vec::new(),
            stop: self.cancel.child_token(),
        };
        for service in &self.job.services {
            match self
                .start(&mut services, service, &workspace.services_folder(), label)
                .await
            {
                Ok(None) => {}
                Ok(Some(how)) => {
                    let why = format!(
                        "The service `{}` {how}.\n{}",
                        service.name,
                        services.stop().await
                    );
                    return if self.cancel.is_cancelled() {
                        Err(Error::Cancelled)
                    } else {
                        Ok(Err(why.trim_end().into()))
                    };
                }
                Err(error) => {
                    services.stop().await;
                    return Err(error);
                }
            }
        }
        Ok(Ok(services))
    }

    /// Says what went wrong, if the service is not ready on return.
    async fn start(
        &self,
        services: &mut Services,
        service: &Service,
        folder: &Path,
        label: &str,
    ) -> Result<Option<String>> {
        let mut launch = self.launch.clone();
        let own = folder.join(service.name.as_str());
        files::make_empty(&own)?;
        launch.policy.read.append(&mut launch.policy.write);
        launch.policy.write.push(own.clone());
        launch.policy.set("TMPDIR", own);
        launch.policy.disowns_root = true;
        services.open_in(&mut launch.policy);

        let log = Some(
            self.logs
                .join(format!("{label}-service-{}.log", service.name)),
        );
        let mut server = Launch {
            log,
            ..launch.shell(&service.cmd)
        };
        let link = self
            .sandbox
            .link_to(&mut server)
            .map_err(greenlit_sandbox::Error::from)?;
        link.open_in(&mut launch.policy);
        let port = link.port().to_string();
        for (name, value) in service
            .variables(&port)
            .into_iter()
            .chain([("PORT".into(), port)])
        {
            [&mut server, &mut launch]
                .into_iter()
                .for_each(|launch| launch.policy.set(&name, &value));
        }
        let excess = Arc::new(OnceLock::new());
        let task = tokio::spawn(serve(
            self.sandbox.clone(),
            server,
            services.stop.clone(),
            excess.clone(),
        ));
        services.running.push(Running {
            service: service.clone(),
            link,
            task,
            excess,
        });
        let Some(Running { link, task, .. }) = services.running.last() else {
            return Ok(None);
        };

        let deadline = tokio::time::Instant::now() + service.timeout;
        let mut said = String::new();
        while !task.is_finished() {
            let Some(timeout) = deadline.checked_duration_since(tokio::time::Instant::now()) else {
                let check = if said.is_empty() {
                    said
                } else {
                    format!(", and its check said: {said}")
                };
                return Ok(Some(format!(
                    "was not ready on its port in {}{check}",
                    text::duration(service.timeout)
                )));
            };
            let mut on_line = |_, line: &[u8]| {
                said = text::one_line(&String::from_utf8_lossy(line), 200);
                Flow::Continue
            };
            let is_up = tokio::time::timeout(timeout, link.is_up())
                .await
                .unwrap_or(false);
            let check = service.ready.as_ref().map(|ready| Launch {
                timeout,
                ..launch.shell(ready)
            });
            match check {
                None if is_up => return Ok(None),
                Some(check)
                    if is_up
                        && self
                            .sandbox
                            .run(&check, self.cancel, &mut on_line)
                            .await?
                            .end
                            == End::Exited(0) =>
                {
                    return Ok(None);
                }
                _ => tokio::time::sleep(POLL).await,
            }
        }
        Ok(Some(
            "ended before it was ready; it must stay in the foreground, and listen on $PORT".into(),
        ))
    }
}

async fn serve(
    sandbox: Sandbox,
    server: Launch,
    stop: CancellationToken,
    excess: Arc<OnceLock<Excess>>,
) -> String {
    let mut output = Evidence::new(None);
    let mut on_line = |_, line: &[u8]| {
        output.push(&text::plain(&String::from_utf8_lossy(line)));
        Flow::Continue
    };
    match sandbox.run(&server, &stop, &mut on_line).await {
        Ok(finished) => {
            if let End::Exceeded(found) = finished.end {
                excess.get_or_init(|| found);
            }
            output.ending(LINES_TOLD)
        }
        Err(error) => error.to_string(),
    }
}

impl Services {
    /// Gives a program their ports, and the variables that name those.
    pub fn open_in(&self, policy: &mut Policy) {
        for Running { service, link, .. } in &self.running {
            link.open_in(policy);
            service
                .variables(&link.port().to_string())
                .iter()
                .for_each(|(name, value)| policy.set(name, value));
        }
    }

    /// A line for each that was stopped at a limit.
    pub(crate) fn stops(&self) -> impl Iterator<Item = String> {
        self.running.iter().filter_map(
            |Running {
                 service, excess, ..
             }| {
                Some(format!(
                    "[greenlit stopped the service `{}`: it {}]",
                    service.name,
                    excess.get()?
                ))
            },
        )
    }

    pub(crate) fn ended(&self) -> Option<&Service> {
        self.running
            .iter()
            .find(|running| running.task.is_finished())
            .map(|running| &running.service)
    }

    /// Returns once their processes are gone, with the end of the last one's output.
    pub async fn stop(mut self) -> String {
        self.stop.cancel();
        let mut said = String::new();
        for running in &mut self.running {
            said = (&mut running.task).await.unwrap_or_default();
        }
        said
    }
}

impl Drop for Services {
    fn drop(&mut self) {
        self.stop.cancel();
    }
}
