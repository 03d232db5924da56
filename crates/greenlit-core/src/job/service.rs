//! A server that a job's tests need, such as a database.

use std::time::Duration;

use super::reader::Field;
use super::validate::{milliseconds, variable};
use crate::ids::JobName;

const DEFAULT_TIMEOUT: Duration = Duration::from_mins(1);

pub(super) const KEYS: &[&str] = &["name", "cmd", "ready", "timeoutMs", "variables"];

#[derive(Clone, Debug)]
pub struct Service {
    pub name: JobName,
    /// It listens on `$PORT`, and stays in the foreground.
    pub cmd: String,
    /// Exits 0 once the service can be used. Without it, that is when the port takes a connection.
    pub ready: Option<String>,
    pub timeout: Duration,
    variables: Vec<(String, String)>,
}

impl Service {
    /// How the worker and the stages find it. `port` takes the place of `$PORT`.
    pub fn variables(&self, port: &str) -> Vec<(String, String)> {
        let filled = |value: &String| value.replace("${PORT}", "$PORT").replace("$PORT", port);
        let own = self
            .variables
            .iter()
            .map(|(name, value)| (name.clone(), filled(value)));
        own.chain([(port_variable(&self.name), port.to_owned())])
            .collect()
    }
}

fn port_variable(name: &JobName) -> String {
    format!(
        "GREENLIT_PORT_{}",
        name.as_str().to_ascii_uppercase().replace('-', "_")
    )
}

/// `earlier` holds the services before this one, and gains it.
pub(super) fn read(field: Field<'_>, earlier: &mut Vec<String>) -> Option<Service> {
    let table = field.table(KEYS)?;
    let name =
        table
            .required("name")
            .and_then(|field| match field.parsed(str::parse::<JobName>)? {
                name if earlier.contains(&port_variable(&name)) => {
                    field.refuse("an earlier service has the same name")
                }
                name => Some(name),
            });
    earlier.extend(name.as_ref().map(port_variable));
    let cmd = table.required("cmd").and_then(Field::text);
    let ready = table.get("ready").and_then(Field::text);
    let timeout = table
        .get("timeoutMs")
        .and_then(milliseconds)
        .unwrap_or(DEFAULT_TIMEOUT);
    let pair = |field: Field<'_>| match variable(field.key()) {
        Ok(name) => Some((name, field.any_text()?.to_owned())),
        Err(why) => field.refuse(why),
    };
    let variables = table.get("variables").and_then(Field::entries);
    let variables = variables
        .iter()
        .flat_map(|variables| variables.fields())
        .filter_map(pair)
        .collect();
    Some(Service {
        name: name?,
        cmd: cmd?,
        ready,
        timeout,
        variables,
    })
}
