//! The fleet's machines, and its backlog.

use greenlit_core::ids::{Label, Labels};
use greenlit_core::text;
use greenlit_runs::fleet_status::{Backlog, Machine, Presence, Status};

use super::list::columns;
use super::{heading, local};

fn labels(labels: &Labels) -> String {
    if labels.is_empty() {
        "-".into()
    } else {
        labels
            .iter()
            .map(Label::as_str)
            .collect::<Vec<_>>()
            .join(",")
    }
}

fn machine(machine: &Machine) -> Vec<String> {
    let status = match machine.status {
        Presence::Working => "working",
        Presence::Idle => "idle",
        Presence::Away => "away",
        Presence::NeverSeen => "never seen",
        Presence::Untrusted => "not trusted",
    };
    let gates = (machine.gates > 0).then(|| text::count(machine.gates, "gate"));
    vec![
        machine
            .name
            .as_ref()
            .map_or("-".into(), ToString::to_string),
        status.into(),
        labels(&machine.labels),
        if machine.slots == 0 {
            "-".into()
        } else {
            format!(
                "{} of {}",
                machine.runs.len() + machine.gates,
                machine.slots
            )
        },
        machine.seen.map_or("-".into(), local),
        machine
            .runs
            .iter()
            .map(ToString::to_string)
            .chain(gates)
            .collect::<Vec<_>>()
            .join(", "),
    ]
}

fn waiting(backlog: &Backlog) -> Vec<String> {
    let slots = if backlog.slots == 0 {
        "no machine has exactly these labels".into()
    } else {
        backlog.slots.to_string()
    };
    vec![
        labels(&backlog.labels),
        backlog.runs.len().to_string(),
        backlog.gates.to_string(),
        local(backlog.since),
        slots,
    ]
}

pub fn describe(status: &Status) -> String {
    let mut text = match status.machines.is_empty() {
        true => {
            "No machines yet. For the command that adds one: greenlit fleet invite HOST\n".into()
        }
        false => columns(
            &["MACHINE", "STATUS", "LABELS", "SLOTS", "HEARD", "RUNS"],
            status.machines.iter().map(machine),
        ),
    };
    let strangers = status
        .machines
        .iter()
        .filter(|machine| machine.name.is_none());
    text.extend(strangers.map(|stranger| {
        format!(
            "If you know its key: greenlit fleet trust NAME {}\n",
            stranger.key
        )
    }));
    text += &match status.backlog.is_empty() {
        true => "\nNothing is waiting.\n".into(),
        false => {
            heading("Waiting")
                + &columns(
                    &["LABELS", "RUNS", "GATES", "SINCE", "SLOTS"],
                    status.backlog.iter().map(waiting),
                )
        }
    };
    if !status.is_served {
        text += "The fleet has no owner, so runs stay on this machine. Start one: greenlit serve --temporal ADDRESS\n";
    }
    text
}
