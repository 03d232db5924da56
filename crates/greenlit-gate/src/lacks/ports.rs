//! Connections that were refused because a stage has a loopback of its own.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use greenlit_ecosystem::paths::is_code;
use greenlit_git::Workspace;
use regex::Regex;

use super::{Inquest, Lack};
use crate::{Result, pattern};

#[rustfmt::skip]
const SERVERS: &[(u16, &str)] = &[
    (5432, "PostgreSQL"), (3306, "MySQL"), (1433, "SQL Server"), (6379, "Redis"), (27017, "MongoDB"), (11211, "memcached"),
    (9200, "Elasticsearch"), (5672, "RabbitMQ"), (9092, "Kafka"),
];
/// Parts of the words with which code starts a server.
const SERVES: [&str; 3] = ["isten", "bind", "erve"];

static PORT: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r#"(?i)(?:localhost|127\.0\.0\.1|::1\]?|port)["']?[:,= ] ?(\d{4,5})(?-u:\b)"#)
});

/// The ports on which something listens on this machine, where the system says.
fn listening() -> BTreeSet<u16> {
    const LISTEN: &str = "0A";
    let tables = ["/proc/net/tcp", "/proc/net/tcp6"]
        .map(|table| std::fs::read_to_string(table).unwrap_or_default());
    let port = |row: &str| match row.split_whitespace().collect::<Vec<_>>()[..] {
        [_, local, _, LISTEN, ..] => u16::from_str_radix(local.rsplit(':').next()?, 16).ok(),
        _ => None,
    };
    tables
        .iter()
        .flat_map(|table| table.lines())
        .filter_map(port)
        .collect()
}

fn ports_in(text: &str) -> impl Iterator<Item = u16> {
    PORT.captures_iter(text)
        .filter_map(|found| found[1].parse().ok())
}

/// `None` where the server that refused may be the project's own.
pub async fn refused(
    inquest: &Inquest<'_>,
    line: &str,
    workspace: &Workspace,
) -> Result<Option<Lack>> {
    let job = inquest.job;
    let port = ports_in(line).chain(ports_in(inquest.output)).next();
    let server = SERVERS.iter().find(|(usual, _)| Some(*usual) == port);
    let is_up = port.is_some_and(|port| listening().contains(&port));
    let is_shared = port.is_some_and(|port| job.host_ports.contains(&port));
    if !job.services.is_empty() || (is_shared && is_up) {
        return Ok(None);
    }
    for word in SERVES.iter().filter(|_| server.is_none() && !is_shared) {
        if workspace
            .files_holding(&inquest.tree.commit, word)
            .await?
            .iter()
            .any(|path| is_code(path))
        {
            return Ok(None);
        }
    }
    let number = port.map_or("PORT".into(), |port| port.to_string());
    let whose = server.map_or(String::new(), |(_, name)| format!(", {name}'s"));
    let share = format!("name your own in `hostPorts` (--host-port {number})");
    Ok(Some(Lack {
        name: port.map_or("connection".into(), |_| number.clone()),
        cause: port.map_or("finds no server to connect to".into(), |port| {
            format!("finds no server on port {port}{whose}")
        }),
        remedy: match (is_shared, is_up) {
            (true, _) => "Start it: nothing listens there on this machine.".into(),
            (_, true) => format!(
                "A stage has a loopback of its own. Give the job a `[[service]]`, or {share}."
            ),
            _ => format!("Give the job a `[[service]]` that starts it, or start it and {share}."),
        },
    }))
}
