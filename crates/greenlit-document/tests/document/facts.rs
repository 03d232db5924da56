use greenlit_document::new_facts;

use crate::docx::{RESUME, read};

fn new(original: &str, text: &str) -> String {
    let facts = new_facts(&[original], text)
        .into_iter()
        .map(|fact| format!("{} {}", fact.kind, fact.text));
    facts.collect::<Vec<_>>().join("; ")
}

fn assert_new(cases: &[(&str, &str, &str)]) {
    let wrong = cases
        .iter()
        .map(|(original, text, expected)| (text, new(original, text), expected));
    assert_eq!(
        wrong
            .filter(|(_, found, expected)| found != *expected)
            .collect::<Vec<_>>(),
        []
    );
}

#[test]
fn another_spelling_of_a_fact_is_not_new() {
    let spellings: [&[&str]; 17] = [
        &[
            "Jan 2020",
            "January 2020",
            "01/2020",
            "2020-01",
            "JAN. 2020",
            "**Jan** 2020",
            "Jan '20",
        ],
        &[
            "March 5, 2021",
            "5th of March 2021",
            "2021-03-05",
            "3/5/2021",
            "05.03.2021",
        ],
        &["2018-2019", "2018–19", "from 2018 to 2019"],
        &[
            "Jan–Mar 2020",
            "January 2020 to March 2020",
            "01/2020-03/2020",
        ],
        &[
            "1,200",
            "1200",
            "1.2k",
            "one thousand two hundred",
            "1,200+",
        ],
        &["5", "five", "Five", "5.0", "5x"],
        &["25", "twenty-five"],
        &["40%", "40 percent", "forty per cent", "**40**%"],
        &["10-20%", "10% to 20%"],
        &["$4.1M", "4.1 million dollars", "USD 4,100,000"],
        &["3rd", "third"],
        &[
            "at Google",
            "at GOOGLE",
            "at _Google_",
            "at google",
            "at Google's",
        ],
        &["a BSc", "a B.Sc."],
        &["an API", "the APIs"],
        &[
            "https://www.example.com/sam/",
            "example.com/sam",
            "[site](http://example.com/sam).",
        ],
        &["sam_e@example.com", "<Sam_E@Example.com>"],
        &["555-0100", "(555) 0100"],
    ];
    let pairs = spellings.iter().flat_map(|same| {
        same.iter()
            .flat_map(|a| same.iter().map(move |b| (*a, *b, "")))
    });
    assert_new(&pairs.collect::<Vec<_>>());
}

#[test]
fn a_number_is_new_unless_its_value_and_unit_are_there() {
    assert_new(&[
        ("4% of 140", "by 40%", "number 40%"),
        ("40 people", "by 40% or $40", "number 40%; number $40"),
        ("5 users", "5 million users", "number 5 million"),
        ("a team of 4", "a team of twelve", "number twelve"),
        ("in 2 s", "in 200ms", "number 200ms"),
        ("1.2.3", "1.2.4", "number 1.2.4"),
        ("20%", "10-20%", "number 10"),
        ("", "one of the team", ""),
    ]);
}

#[test]
fn a_date_may_lose_detail_but_not_gain_it() {
    assert_new(&[
        ("5 March 2021", "in March 2021, in 2021, in March", ""),
        ("2020", "Jan 2020", "date Jan 2020"),
        ("Jan 2020, Mar 2023", "Mar 2020", "date Mar 2020"),
        ("2020", "since 2019", "date 2019"),
        ("", "we may march in June", "date June"),
    ]);
}

#[test]
fn a_name_is_new_wherever_it_stands() {
    assert_new(&[
        ("", "Worked at Google", "name Google"),
        ("", "- Google hired me", "name Google"),
        (
            "",
            "Led Acme Labs on AWS, iOS and k8s",
            "name Acme Labs; name AWS; name iOS; name k8s",
        ),
        ("C", "Skills: C++, Kubernetes", "name C++; name Kubernetes"),
        ("Engineer", "Senior Engineer", "name Senior Engineer"),
        ("", "with María Núñez", "name María Núñez"),
        (
            "sam@example.com",
            "sam@example.org, example.com/cv",
            "name sam@example.org; name example.com/cv",
        ),
    ]);
}

#[test]
fn ordinary_openings_headings_and_numbering_are_not_facts() {
    let text = "# Professional Summary\nKEY ACHIEVEMENTS\n1. Led the work. Built it, and I ran it\n\
                2) **Spearheaded** it\n- Cut costs\n• Owns the plan↵Wrote tests\n\
                **Core Skills:** Mentoring\n| Tools | Testing |\n## 3. Results";
    assert_eq!(new("", text), "");
}

#[test]
fn a_fact_is_reported_once_at_its_first_line_and_any_original_may_hold_it() {
    let facts = new_facts(
        &["at Acme", "in 2020"],
        "at Acme in 2020\nby 40% at Google\nby 40 percent at GOOGLE",
    );
    assert_eq!(
        facts
            .iter()
            .map(|fact| (fact.line, &*fact.text))
            .collect::<Vec<_>>(),
        [(2, "40%"), (2, "Google")]
    );
}

#[test]
fn a_reworded_resume_adds_nothing() {
    let resume = read(RESUME);
    let reworded = resume
        .replace("Responsible for", "Owned")
        .replace("Helped with making", "Made")
        .replace("of 4", "of four");
    assert_eq!(new(&resume, &reworded), "");
}

#[test]
fn a_changed_unit_or_period_is_new() {
    assert_new(&[
        ("a team of 5, for 5 days", "for 5 years", "number 5 years"),
        ("in 3 months", "a three-week effort", "number three-week"),
        ("moved 40 GB", "moved 40TB", "number 40TB"),
        ("to 200 ms", "to 200 µs", "number 200 µs"),
        (
            "6 weeks",
            "6+ consecutive months",
            "number 6+ consecutive months",
        ),
        ("2-3 days", "2-3 years", "number 3 years"),
        (
            "10k requests a day",
            "10k requests per second",
            "number 10k requests per second",
        ),
        (
            "saved $2M a year",
            "saved $2M monthly",
            "number $2M monthly",
        ),
    ]);
}

#[test]
fn the_same_measure_in_other_words_is_not_new() {
    let honest = [
        ("for 5 years", "a five-year stay, 5 yrs in all"),
        ("24 months", "2 years"),
        ("90 minutes", "1.5 hours"),
        ("1.5 TB", "1,500 GB"),
        ("for a year", "for one year"),
        ("for 5 days", "for 5"),
        ("Years\n5", "5 years"),
        ("from 10 minutes to 2", "from 10 to 2 minutes"),
        ("5 engineers", "5 developers"),
        ("10k daily users", "10,000 users a day, 10k users"),
        ("Each day, 10k users", "10k users daily"),
        ("in 2020", "the 2020 year-end"),
    ];
    assert_new(&honest.map(|(original, text)| (original, text, "")));
}

#[test]
fn a_name_that_looks_ordinary_is_known_by_what_follows_it() {
    assert_new(&[
        ("", "Corning promoted the team.", "name Corning"),
        ("", "Sterling was my first client.", "name Sterling"),
        ("", "## Beijing", "name Beijing"),
        ("", "Fidelity acquired the firm.", "name Fidelity"),
        ("", "Reliance's board agreed.", "name Reliance"),
        (
            "",
            "Emily is my referee. Ahmed was too.",
            "name Emily; name Ahmed",
        ),
        ("", "Target hired me.", "name Target"),
    ]);
}

#[test]
fn an_ordinary_word_before_a_verb_is_no_name() {
    let text = "Caching reduced the load. Onboarding was slow. Shipping is weekly. Observability improved.\n\
                Swiftly resolved it. Personally hired the team. They hired me. Clients asked us. Later promoted.\n\
                Mentoring taught me. Wrestling with it helped. Rewriting paid off. Fuzzing found more.\n\
                Rearchitected distributed systems. Vetting improved.";
    assert_eq!(new("I vetted it", text), "");
}
