//! `init`: the interview, held on a terminal.

use std::io::Write;

use async_trait::async_trait;
use console::style;
use greenlit_author::interview::conversation::{Answers, News, Person, Question};
use greenlit_author::interview::flow;
use greenlit_author::interview::state::Preset;
use greenlit_core::cost::Cost;
use greenlit_core::money::{Spend, Usd};
use greenlit_core::text::{indent, quoted, visible, visible_name};
use greenlit_error::{Error, Result};
use greenlit_fs::At;
use serde_json::json;

use super::job_args::{InitArgs, Overrides};
use super::output::Output;
use super::view::live::Live;
use super::view::{door, stages};
use super::{Context, failure, goal};

struct Terminal<'a> {
    out: Output,
    live: &'a Live,
}

#[async_trait]
impl Person for Terminal<'_> {
    fn is_present(&self) -> bool {
        self.out.can_ask()
    }

    async fn answer(&self, question: &Question) -> Option<String> {
        self.live.rest();
        let mut text = format!(" \n{}\n", style(&question.text).bold());
        text.extend(
            (!question.hint.is_empty()).then(|| format!("{}\n", style(&question.hint).dim())),
        );
        if question
            .choices
            .iter()
            .any(|(_, meaning)| !meaning.is_empty())
        {
            let choices = question.choices.iter().zip(1..);
            text.extend(choices.map(|((word, meaning), number)| {
                format!("  {number}  {word:<13}{}\n", style(meaning).dim())
            }));
        } else if !question.choices.is_empty() {
            text += &format!(
                "{}\n",
                style(
                    question
                        .choices
                        .iter()
                        .map(|(word, _)| &**word)
                        .collect::<Vec<_>>()
                        .join(", ")
                )
                .dim()
            );
        }
        self.out.say(&text);
        let default = question.default.as_ref().map_or(String::new(), |default| {
            format!("[{}] ", visible_name(default))
        });
        self.out.ask(&format!("{default}> ")).await
    }

    fn hear(&self, news: News<'_>) {
        self.live.rest();
        let title = |title: &str| format!(" \n{}\n", style(title).bold());
        self.out.say(&match news {
            News::Answered(..) | News::Drafted(_) => return,
            News::Said(words) => visible(words),
            News::Commands(lines) => {
                let lines: String = lines
                    .iter()
                    .map(|line| format!("  $ {}\n", visible_name(line)))
                    .collect();
                title("You did not give these commands. They would run in a sandbox:") + &lines
            }
            News::Measured(judgement) => {
                title("On the untouched files") + &stages::stages(judgement)
            }
            News::Rubric(rubric) => title("The rubric") + &indent(&visible(rubric), "  "),
            News::Refused(refusal) => format!(
                " \n{}",
                failure::describe(&Error::Interview(refusal.clone()))
            ),
        });
    }
}

pub async fn init(
    context: &Context,
    InitArgs {
        job: path,
        answers,
        yes,
        budget,
        means,
    }: InitArgs,
) -> Result<u8> {
    let taken = || {
        Error::refused(
            format!("{} exists already", path.display()),
            "name another file: greenlit init FILE",
        )
    };
    if path.symlink_metadata().is_ok() {
        return Err(taken());
    } else if path
        .extension()
        .is_some_and(|extension| extension.eq_ignore_ascii_case("json"))
    {
        return Err(Error::refused(
            "the job is written as TOML, with comments",
            "name a .toml file",
        ));
    } else if !context
        .dir
        .join(&path)
        .parent()
        .is_some_and(std::path::Path::is_dir)
    {
        return Err(Error::refused(
            format!("the folder of {} does not exist", path.display()),
            "make it first",
        ));
    }
    let preset = Preset {
        answers: answers
            .as_deref()
            .map(Answers::load)
            .transpose()?
            .unwrap_or_default(),
        earlier: Answers::default(),
        wishes: goal::wishes(
            &context.profile,
            String::new(),
            Overrides {
                means,
                ..Overrides::default()
            },
        )?,
        budget: Usd::from_dollars(budget).unwrap_or_default(),
        runs_any_command: yes,
    };
    let live = Live::new(context.out);
    let person = Terminal {
        out: context.out,
        live: &live,
    };
    let written = context
        .live_as(&live, async |controls| {
            flow::conduct(
                context.profile.as_owner()?,
                &context.dir,
                &preset,
                &person,
                controls,
            )
            .await
        })
        .await?;
    live.rest();
    let mut file = std::fs::File::create_new(&path).at(&path)?;
    file.write_all(written.text.as_bytes()).at(&path)?;

    let mut text = door::good_to_know(&written.notes);
    text.extend(
        (written.spend != Spend::NOTHING).then(|| format!("\nDrafting cost: {}.", written.spend)),
    );
    let name = quoted(&path);
    text += &format!(
        "\n{}\n  greenlit sign {name}\n  greenlit run {name}\n",
        style(format!("The job is in {name}. Read it, and then:")).bold()
    );
    let json = json!({
        "job": written.job.name, "file": path.to_string_lossy(), "specHash": written.job.hash(), "template": written.template,
        "stages": written.at_seed.stages, "notes": written.notes, "cost": Cost::from(written.spend),
    });
    context.out.result(&text, &json);
    Ok(0)
}
