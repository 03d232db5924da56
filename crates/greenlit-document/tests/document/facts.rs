use greenlit_document::new_facts;

use crate::docx::{RESUME, read};

fn new(original: &str, text: &str) -> String {
    let facts = new_facts(&[original], text).into_iter().map(|fact| format!("{} {}", fact.kind, fact.text));
    facts.collect::<Vec<_>>().join("; ")
}

fn assert_new(cases: &[(&str, &str, &str)]) {
    let wrong = cases.iter().map(|(original, text, expected)| (text, new(original, text), expected));
    assert_eq!(wrong.filter(|(_, found, expected)| found != *expected).collect::<Vec<_>>(), []);
}

#[test]
fn another_spelling_of_a_fact_is_not_new() {
    let spellings: [&[&str]; 17] = [
        &["Jan 2020", "January 2020", "01/2020", "2020-01", "JAN. 2020", "**Jan** 2020", "Jan '20"],
        &["March 5, 2021", "5th of March 2021", "2021-03-05", "3/5/2021", "05.03.2021"],
        &["2018-2019", "2018–19", "from 2018 to 2019"],
        &["Jan–Mar 2020", "January 2020 to March 2020", "01/2020-03/2020"],
        &["1,200", "1200", "1.2k", "one thousand two hundred", "1,200+"],
        &["5", "five", "Five", "5.0", "5x"],
        &["25", "twenty-five"],
        &["40%", "40 percent", "forty per cent", "**40**%"],
        &["10-20%", "10% to 20%"],
        &["$4.1M", "4.1 million dollars", "USD 4,100,000"],
        &["3rd", "third"],
        &["at Google", "at GOOGLE", "at _Google_", "at google", "at Google's"],
        &["a BSc", "a B.Sc."],
        &["an API", "the APIs"],
        &["https://www.example.com/sam/", "example.com/sam", "[site](http://example.com/sam)."],
        &["sam_e@example.com", "<Sam_E@Example.com>"],
        &["555-0100", "(555) 0100"],
    ];
    let pairs = spellings.iter().flat_map(|same| same.iter().flat_map(|a| same.iter().map(move |b| (*a, *b, ""))));
    assert_new(&pairs.collect::<Vec<_>>());
}

#[test]
fn a_number_is_new_unless_its_value_and_unit_are_there() {
    assert_new(&[
        ("4% of 140", "by 40%", "number 40%"),
        ("40 people", "by 40% or $40", "number 40%; number $40"),
        ("5 users", "5 million users", "number 5 million"),
        ("a team of 4", "a team of twelve", "number twelve"),
        ("in 2 s", "in 200ms", "number 200"),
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
        ("", "Led Acme Labs on AWS, iOS and k8s", "name Acme Labs; name AWS; name iOS; name k8s"),
        ("C", "Skills: C++, Kubernetes", "name C++; name Kubernetes"),
        ("Engineer", "Senior Engineer", "name Senior Engineer"),
        ("", "with María Núñez", "name María Núñez"),
        ("sam@example.com", "sam@example.org, example.com/cv", "name sam@example.org; name example.com/cv"),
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
    let facts = new_facts(&["at Acme", "in 2020"], "at Acme in 2020\nby 40% at Google\nby 40 percent at GOOGLE");
    assert_eq!(facts.iter().map(|fact| (fact.line, &*fact.text)).collect::<Vec<_>>(), [(2, "40%"), (2, "Google")]);
}

#[test]
fn a_reworded_resume_adds_nothing() {
    let resume = read(RESUME);
    let reworded =
        resume.replace("Responsible for", "Owned").replace("Helped with making", "Made").replace("of 4", "of four");
    assert_eq!(new(&resume, &reworded), "");
}
