//! The list of commands in `--help`, in groups.

use clap::{Command, CommandFactory};

use super::args::Cli;

/// A command that is in none of these is listed after them.
const GROUPS: [(&str, &str); 5] = [
    (
        "Everyday commands",
        "run status show diff logs approve accept rerun reject shell gate",
    ),
    (
        "Setup commands",
        "demo doctor hook skill config init check sign",
    ),
    (
        "More commands for runs",
        "runs watch halt resume pause allow deny quarantine verify key stats playbook",
    ),
    (
        "Commands for teams and long work",
        "task project team forge ladder inbox channel mcp",
    ),
    (
        "Commands for unattended work",
        "job budget serve panel tick service export fleet",
    ),
];

pub fn command() -> Command {
    let cli = Cli::command();
    let (title, name) = (
        cli.get_styles().get_header(),
        cli.get_styles().get_literal(),
    );
    let line = |command: &Command| {
        let about = command
            .get_about()
            .map(ToString::to_string)
            .unwrap_or_default();
        let first_sentence = about.split(". ").next().unwrap_or_default();
        format!(
            "  {name}{:<12}{name:#} {first_sentence}\n",
            command.get_name()
        )
    };
    let mut rest: Vec<&Command> = cli.get_subcommands().collect();
    let mut list = String::new();
    for (heading, names) in GROUPS {
        list += &format!("{title}{heading}:{title:#}\n");
        for wanted in names.split(' ') {
            list.extend(
                rest.extract_if(.., |command| command.get_name() == wanted)
                    .map(line),
            );
        }
        list += "\n";
    }
    list += &format!(
        "{title}Other commands:{title:#}\n{}",
        rest.into_iter().map(line).collect::<String>()
    );
    let template = format!(
        "{{about}}\n\n{{usage-heading}} {{usage}}\n\n{list}\n{title}Options:{title:#}\n{{options}}{{after-help}}"
    );
    cli.help_template(template)
}
