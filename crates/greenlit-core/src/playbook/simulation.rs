//! Planted entries and a made-up worker. `--nocapture` prints the figures that the manual gives.

use super::*;
use crate::money::Usd;

const RUNS: usize = 300;
const LATE: usize = 100;
const SEEDS: u64 = 200;

/// What an entry adds to the green rate, and what it multiplies a run's cost by.
type Effect = (f64, f64);

const PLANTED: [Effect; 7] = [
    (0.3, 1.0),
    (-0.3, 1.0),
    (0.0, 1.0),
    (0.0, 1.0),
    (0.0, 1.0),
    (0.0, 1.0),
    (0.0, 1.0),
];

struct Life {
    evidence: Vec<Evidence>,
    late_greens: f64,
    late_cost: f64,
}

/// `tests` is `None` for no learning. A run costs $0.50 to $1.50, and twice that where it is red.
fn live(seed: u64, base: f64, effects: &[Effect], tests: Option<bool>) -> Life {
    let mut playbook = Playbook {
        salt: seed.to_string(),
        ..Playbook::default()
    };
    let mut ledger = Ledger::default();
    let tips = (0..effects.len()).map(|index| Tip {
        kind: Kind::Rule,
        text: index.to_string(),
        cites: Cites::new(),
    });
    let lesson = Lesson {
        run: RunId::from_random([0; 5]),
        spec: Digest::of(""),
        at: Timestamp::UNIX_EPOCH,
        tips: tips.collect(),
    };
    playbook.learn(lesson, &ledger, &|_| None);
    let mut luck = fastrand::Rng::with_seed(seed);
    let mut late_greens = 0.0;
    let mut late_cost = 0.0;
    for run in 0..RUNS {
        let deal = tests
            .map(|tests| playbook.deal(&[Kind::Rule], tests, &ledger, &|_| None))
            .unwrap_or_default();
        let given = || {
            deal.given
                .iter()
                .map(|advice| effects[advice.text.parse::<usize>().unwrap()])
        };
        let is_green = luck.f64() < base + given().map(|effect| effect.0).sum::<f64>();
        let cost = (0.5 + luck.f64())
            * given().map(|effect| effect.1).product::<f64>()
            * if is_green { 1.0 } else { 2.0 };
        ledger.add(&Observation {
            tossed: deal.tossed,
            is_green,
            cost: Usd::from_dollars(cost),
        });
        if run >= RUNS - LATE {
            late_greens += f64::from(is_green);
            late_cost += cost;
        }
    }
    Life {
        evidence: playbook
            .entries
            .iter()
            .map(|entry| ledger.evidence(&entry.id))
            .collect(),
        late_greens,
        late_cost,
    }
}

fn lives(seeds: u64, base: f64, effects: &[Effect], tests: Option<bool>) -> Vec<Life> {
    (0..seeds)
        .map(|seed| live(seed, base, effects, tests))
        .collect()
}

fn share(lives: &[Life], entries: std::ops::Range<usize>, standing: Standing) -> f64 {
    let all = lives
        .iter()
        .flat_map(|life| &life.evidence[entries.clone()]);
    all.filter(|evidence| evidence.standing == standing).count() as f64
        / (lives.len() * entries.len()) as f64
}

#[test]
#[expect(clippy::print_stdout)]
fn what_helps_is_supported_what_harms_is_retired_and_the_idle_stay_unproven() {
    let [none, ungated, gated] =
        [None, Some(false), Some(true)].map(|tests| lives(SEEDS, 0.5, &PLANTED, tests));
    let found = [
        (0..1, Standing::Supported),
        (1..2, Standing::Retired),
        (2..7, Standing::Supported),
        (2..7, Standing::Retired),
    ];
    let found = found.map(|(entries, standing)| share(&gated, entries, standing));
    println!("helpful supported, harmful retired, idle supported, idle retired: {found:?}");
    assert!(
        found[0] >= 0.9 && found[1] >= 0.9 && found[2] <= 0.05 && found[3] <= 0.05,
        "{found:?}"
    );
    let late = [("none", none), ("ungated", ungated), ("gated", gated)].map(|(name, lives)| {
        let (greens, cost) = lives.iter().fold((0.0, 0.0), |sum, life| {
            (sum.0 + life.late_greens, sum.1 + life.late_cost)
        });
        let runs = (LATE * lives.len()) as f64;
        println!(
            "{name}: green rate {:.3}, ${:.2} a run, ${:.2} a green",
            greens / runs,
            cost / runs,
            cost / greens
        );
        (greens / runs, cost / greens)
    });
    assert!(
        late[..2]
            .iter()
            .all(|other| late[2].0 > other.0 + 0.2 && late[2].1 < other.1),
        "{late:?}"
    );
}

#[test]
fn the_interval_holds_the_true_effect() {
    let lives = lives(40, 0.5, &PLANTED[..3], Some(true));
    let intervals = lives.iter().flat_map(|life| {
        life.evidence
            .iter()
            .map(Evidence::interval)
            .zip([30, -30, 0])
    });
    let (held, missed): (Vec<_>, Vec<_>) =
        intervals.partition(|([least, most], truth)| (least..=most).contains(&truth));
    assert!(
        missed.len() <= 6
            && held
                .iter()
                .all(|([least, most], truth)| *truth != 0 || most - least < 50),
        "{missed:?}"
    );
}

#[test]
fn cost_decides_only_where_passing_does_not() {
    let [cheap, dear, cheap_and_harmful, dear_and_helpful] = [
        (0.97, (0.0, 0.5)),
        (0.97, (0.0, 2.0)),
        (0.9, (-0.3, 0.2)),
        (0.6, (0.3, 5.0)),
    ]
    .map(|(base, effect)| lives(40, base, &[effect], Some(true)));
    assert!(
        share(&cheap, 0..1, Standing::Supported) >= 0.9
            && share(&dear, 0..1, Standing::Retired) >= 0.9
    );
    assert_eq!(share(&cheap_and_harmful, 0..1, Standing::Retired), 1.0);
    assert_eq!(share(&dear_and_helpful, 0..1, Standing::Supported), 1.0);
}

#[test]
fn a_playbook_stays_bounded_and_keeps_what_is_pinned() {
    let mut playbook = Playbook::default();
    for number in 0..100 {
        let tips = vec![Tip {
            kind: Kind::Rule,
            text: number.to_string(),
            cites: Cites::new(),
        }];
        playbook.learn(
            Lesson {
                run: RunId::from_random([number; 5]),
                spec: Digest::of(""),
                at: Timestamp::UNIX_EPOCH,
                tips,
            },
            &Ledger::default(),
            &|_| None,
        );
        playbook.entries[0].mark = Some(Mark::Pinned);
    }
    let texts: Vec<&str> = playbook
        .entries
        .iter()
        .map(|entry| &*entry.tip.text)
        .collect();
    assert_eq!(
        (texts.len(), texts[0], texts[1], texts[MOST_LIVE - 1]),
        (MOST_LIVE, "0", "71", "99")
    );
}
