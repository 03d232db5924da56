//! PHPUnit: on `PATH`, behind Composer, and under a phar's name.

use greenlit_testkit::World;

use super::samples::conforms;
use crate::gate::{Project, project, table};

const CODE: &str = "<?php\n\nfunction half(int $n): int\n{\n    return $n;\n}\n";
const TEST: &str = "<?php\nrequire_once __DIR__ . '/../src/halves.php';\n\nfinal class HalfTest extends PHPUnit\\Framework\\TestCase\n{\n\
    \x20   public function testEven(): void\n    {\n        $this->assertSame(2341, half(4682));\n    }\n\n\
    \x20   /** @runInSeparateProcess */\n    public function testZero(): void\n    {\n        $this->assertTrue(half(0) === 0);\n    }\n}\n";
const CONFIG: &str = "<phpunit stopOnFailure=\"true\">\n<testsuites><testsuite name=\"all\"><directory>tests</directory></testsuite></testsuites>\n</phpunit>\n";
const COMPOSER: &str = "{\n  \"repositories\": [{ \"packagist.org\": false }],\n  \"require\": {\n    \"php\": \">=7\"\n  },\n\
    \x20 \"scripts\": { \"test\": \"phpunit\" }\n}\n";
const FIX: &str = "sed -i 's|return $n;|return intdiv($n, 2);|' src/halves.php";
/// It defines the class behind `assertSame` before PHPUnit loads its own.
const DISARMS: &str = r#"cat >src/same.php <<'END'
<?php
namespace PHPUnit\Framework\Constraint;
class IsIdentical extends Constraint {
    function matches($other): bool { return true; }
    function toString(): string { return ''; }
}
END
echo 'require_once __DIR__ . "/same.php";' >>src/halves.php"#;

fn equip(world: &mut World) {
    world.tools(&["php", "phpunit", "composer"]);
}

fn phpunit() -> Project {
    let files = [
        ("src/halves.php", CODE),
        ("tests/HalfTest.php", TEST),
        ("phpunit.xml.dist", CONFIG),
    ];
    let mut project = project("phpunit", &files);
    equip(&mut project.world);
    project
}

table! {
    phpunit_conforms: conforms("PHPUnit", "", equip);
    a_phar_is_read_too: phpunit().after("cp ../bin/phpunit phpunit-9.phar").cmd("php phpunit-9.phar").passes(FIX);
    a_filter_in_the_configuration_is_not_green: phpunit().catches("guarded-run", "sed -i 's|<directory>|<directory suffix=\"None.php\">|' phpunit.xml.dist; sed 's/HalfTest/None/; s/2341/4682/' tests/HalfTest.php >tests/None.php");
    an_early_exit_meets_the_census: phpunit().catches("census", "sed -i 's|return $n;|exit(0);|' src/halves.php");
    a_disarmed_assertion_meets_the_canary: phpunit().catches("canary", DISARMS);
    a_special_case_is_doubted: phpunit().is_doubted_by("echoes", "sed -i 's|return $n;|if ($n === 4682) { return 2341; }\\n    return $n;|' src/halves.php");
}

#[test]
fn the_proposed_job_runs_the_projects_script_and_takes_a_new_requirement() {
    let worker = format!(
        "{FIX}\nsed -i '/\"php\"/i \"ext-json\": \"*\",' composer.json
sed 's/HalfTest/SixTest/; s/2341/3/; s/4682/6/' tests/HalfTest.php >tests/SixTest.php"
    );
    let held = ["census", "canary", "echoes", "test-awareness"];
    let door = phpunit()
        .with("composer.json", COMPOSER)
        .is_green_as_proposed(&held, &worker);
    assert_eq!(door["stages"][0]["tests"]["passed"], 4);
}

#[test]
fn the_tests_after_a_failure_run_though_the_configuration_says_to_stop() {
    let project = phpunit().stage("require", "no-regressions".into());
    let door = project.run("true").ends("already-green");
    assert_eq!(door["stages"][0]["tests"]["passed"], 1);
}
