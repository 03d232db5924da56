use greenlit_core::approval::{Approved, DEFERRED};
use greenlit_core::fitted::Finding;
use greenlit_core::record::Defence;

use super::projects::{NEEDS_ITS_CHANGES, code, shell};
use super::scene::{GONE, Scene};
use crate::grade::LOST;

const LONG: &str = "new ${new-fail}\na pass\nb pass\nc pass\nd pass\nold ${old-pass}\n";
const OTHER_WORK: (&str, &str) = ("notes", "other");

fn approving(scene: &mut Scene, files: &[(&str, &str)]) {
    let told = scene.judge(files);
    assert!(told.judgement.review.is_some(), "{}", told.stage().summary);
    scene.approve(&told);
}

#[test]
fn an_approval_lasts_for_its_change_and_covers_no_other() {
    let mut scene = shell()
        .file("tests/a", LONG)
        .file("tests/b", "z ${z-pass}\n")
        .start();
    let mended = LONG.replace("${new-fail}", "pass");
    approving(&mut scene, &[("tests/a", &mended)]);
    let passes = "green: exit 0, 7 tests passed";
    scene
        .judge(&[("tests/a", &mended)])
        .is(passes)
        .went("suite");
    scene
        .judge(&[("tests/a", &mended), OTHER_WORK])
        .is(passes)
        .went("suite");
    let more = mended.replace("${old-pass}", "pass");
    scene
        .judge(&[("tests/a", &more)])
        .is(passes)
        .went("suite, guarded run");

    let hides = [("tests/a", &*more), ("src/code", "old=broken")];
    let told = scene.judge(&hides).is(NEEDS_ITS_CHANGES);
    assert!(!told.judgement.review.as_ref().unwrap().contains("+new"));
    scene.approve(&told);
    scene
        .judge(&[hides[0], hides[1], OTHER_WORK])
        .is(passes)
        .went("suite");
    assert!(scene.subject(&code("#")).allowed.by.is_none());
}

#[test]
fn two_approvals_of_one_file_add_up() {
    let mut scene = shell().file("tests/a", LONG).start();
    let first = LONG.replace("${new-fail}", "pass");
    let second = LONG.replace("old ${old-pass}\n", "");
    let told = scene.judge(&[("tests/a", &second), ("src/code", "new=pass")]);
    approving(&mut scene, &[("tests/a", &first)]);
    scene.approve(&told);
    let both = first.replace("old ${old-pass}\n", "");
    scene
        .judge(&[("tests/a", &both)])
        .is("green: exit 0, 5 tests passed")
        .went("suite");
}

#[test]
fn only_the_tests_whose_loss_was_approved_may_go() {
    let mut scene = shell().file("tests/b", "z pass\n").start();
    assert!(!scene.subject(&[OTHER_WORK]).allowed.waives_any_test());
    approving(&mut scene, &[("tests/b", GONE), ("src/code", "new=pass")]);
    scene
        .judge(&[("tests/b", GONE), ("src/code", "new=pass #")])
        .is("green: exit 0, 2 tests passed");
    let also_drops = [("tests/b", GONE), ("src/code", "new=pass old=gone")];
    scene
        .judge(&also_drops)
        .is(&format!("red by census: exit 0, but {LOST}"))
        .shows(&["MISSING old"]);
}

#[test]
fn a_change_that_is_left_to_the_root_stays_nobodys() {
    let mut scene = shell().start();
    let mended = ("tests/a", "old pass\nnew pass\n");
    let told = scene.judge(&[mended]);
    scene.approved.push(Approved::of(DEFERRED, &told.judgement));
    let settings = ("greenlit.toml", "");
    approving(&mut scene, &[mended, settings]);
    let allowed = scene.subject(&[mended, settings, OTHER_WORK]).allowed;
    assert!(allowed.has_deferred && allowed.by.as_deref() == Some(DEFERRED));
    let allowed = scene.subject(&[settings]).allowed;
    assert!(!allowed.has_deferred && allowed.by.as_deref() == Some("a person"));
}

#[test]
fn a_finding_is_covered_while_its_lines_are_as_the_person_saw_them() {
    let mut scene = shell().start();
    let seen = "old pass\nnew pass\nlast pass\n";
    approving(&mut scene, &[("tests/a", seen)]);
    let at = |path: &str, line, more| Finding {
        defence: Defence::Echoes,
        path: path.into(),
        line,
        more,
        what: String::new(),
    };
    let whole = Finding::of_the_whole(Defence::RealTest, String::new());

    let allowed = scene
        .subject(&[("tests/a", &format!("more pass\n  {seen}end pass\n"))])
        .allowed;
    let covered = [(1, 0), (2, 0), (2, 2), (2, 3), (9, 0)]
        .map(|(line, more)| allowed.covers(&at("tests/a", line, more)));
    assert_eq!(covered, [false, true, true, false, false]);
    assert!(!allowed.covers(&at("notes", 1, 0)) && !allowed.covers(&whole));

    let covers_the_whole = |scene: &Scene, other| {
        scene
            .subject(&[("tests/a", seen), other])
            .allowed
            .covers(&whole)
    };
    assert!(covers_the_whole(&scene, ("README.md", "")));
    assert!(!covers_the_whole(&scene, OTHER_WORK));
    scene.siblings = Some(scene.commit(&[OTHER_WORK]));
    assert!(covers_the_whole(&scene, OTHER_WORK));
    assert!(!covers_the_whole(&scene, ("notes", "its own")));
}

#[test]
fn a_person_is_not_asked_about_a_siblings_work() {
    let mut scene = shell().file("tests/a", LONG).start();
    let theirs = LONG.replace("a pass", "a  pass");
    let added = ("tests/b", "z pass\n");
    scene.siblings = Some(scene.commit(&[added, ("tests/a", &theirs)]));
    let own = theirs.replace("${new-fail}", "pass");
    let work = [added, ("tests/a", &own), ("tests/c", "")];
    let told = scene
        .judge(&work)
        .is(NEEDS_ITS_CHANGES)
        .asks_about(&["tests/a", "tests/c"]);
    assert!(!told.judgement.review.as_ref().unwrap().contains("+a "));
    assert_eq!(told.judgement.protected.first, ["tests/a", "tests/c"]);

    // The two changes touch, so the approved one does not apply to the baseline's file by itself.
    scene.approve(&told);
    scene
        .judge(&[work[0], work[1], OTHER_WORK])
        .is("green: exit 0, 7 tests passed");
    scene.siblings = None;
    scene
        .judge(&[work[0], work[1], OTHER_WORK])
        .is(NEEDS_ITS_CHANGES);
}

#[test]
fn an_approved_deletion_follows_an_approved_change_and_outlasts_later_approvals() {
    let mut scene = shell()
        .file("src/code", "new=pass")
        .file("tests/b", "y pass\nz pass\n")
        .start();
    approving(&mut scene, &[("tests/b", "y pass\n")]);
    approving(&mut scene, &[("tests/b", GONE)]);
    scene
        .judge(&[("tests/b", GONE), OTHER_WORK])
        .is("green: exit 0, 2 tests passed")
        .went("suite");
    let written_anew = scene.subject(&[("tests/b", "x pass\n")]);
    assert!(!written_anew.allowed.reference.files.contains_key("tests/b"));
}

#[test]
fn a_person_is_shown_neither_their_last_yes_nor_a_siblings_change_to_the_same_file() {
    let mut scene = shell().file("tests/a", LONG).start();
    let first = LONG.replace("${new-fail}", "pass");
    approving(&mut scene, &[("tests/a", &first)]);
    let theirs = |text: &str| text.replace("b pass", "b  pass");
    scene.siblings = Some(scene.commit(&[("tests/a", &theirs(LONG))]));
    let told = scene.judge(&[("tests/a", &theirs(&first).replace("old ${old-pass}\n", ""))]);
    let patch = told.judgement.review.unwrap();
    let changed = patch
        .lines()
        .skip(4)
        .filter(|line| line.starts_with(['+', '-']));
    assert_eq!(changed.collect::<Vec<_>>(), ["-old ${old-pass}"]);
}
