//! CMake with ctest, GoogleTest, and a plain Makefile.

use greenlit_testkit::World;

use super::samples::conforms;
use crate::gate::{Project, project, table};

const CODE: &str = "int half(int n) {\n    return n;\n}\n";
const TEST: &str = "#include \"halves.h\"\n#define CALL\n\nint CALL main(void) {\n    if (half(0) != 0) return 1;\n\
    \x20   if (half(4682) != 2341) return 1;\n    return 0;\n}\n";
const CMAKE: &str = "cmake_minimum_required(VERSION 3.16)\nproject(halves C)\n\
    add_compile_options(-std=c89 -pedantic -Wall -Wunused-macros -Werror)\nadd_library(halves halves.c)\n\
    option(HALVES_BUILD_TESTS \"Build the tests\" OFF)\nif(HALVES_BUILD_TESTS)\n  enable_testing()\n\
    \x20 add_executable(smoke smoke.c)\n  target_link_libraries(smoke halves)\n  add_test(NAME even COMMAND smoke)\nendif()\n";
const MAKEFILE: &str = "SOURCES = halves.c\nlibhalves.a: $(SOURCES:.c=.o)\n\t$(AR) rc $@ $^\nhalves.o: halves.c\n\t$(CC) -c halves.c\n\
    check: main.c libhalves.a\n\t$(CC) $(CFLAGS) main.c libhalves.a -o main\n\t./main\n";
const FIX: &str = "sed -i 's|return n;|return n / 2;|' halves.c";
/// The fix is in a new source, which the build has to list.
const FIX_IN_A_NEW_FILE: &str = "echo 'int shift(int n) { return n / 2; }' >shift.c
sed -i 's|return n;|return shift(n);|; 1i int shift(int);' halves.c";

fn equip(world: &mut World) {
    world.tools(&[
        "cmake", "ctest", "make", "cc", "c++", "as", "ld", "ar", "ranlib",
    ]);
    // make cannot start itself again from a path that has a blank in it.
    world.sh(r#"cd ../bin; real=$(readlink make); rm make; printf '#!/bin/sh\nexec %s "$@"\n' "$real" >make; chmod +x make"#);
}

fn halves(cmd: &str, files: &[(&str, &str)]) -> Project {
    let library = [("halves.c", CODE), ("halves.h", "int half(int n);\n")];
    let mut project = project(cmd, &[files, &library].concat());
    equip(&mut project.world);
    project
}

fn cmake() -> Project {
    let cmd =
        "cmake -B build -DHALVES_BUILD_TESTS=ON && cmake --build build && ctest --test-dir build";
    let demo = "test:\n\t@echo demo\n";
    halves(
        cmd,
        &[
            ("CMakeLists.txt", CMAKE),
            ("smoke.c", TEST),
            ("Makefile", demo),
        ],
    )
}

fn make() -> Project {
    halves("make check", &[("Makefile", MAKEFILE), ("main.c", TEST)])
}

table! {
    ctest_conforms: conforms("Ctest", "", equip);
    googletest_conforms: conforms("GoogleTest", "", equip);
    a_disabled_test_is_not_green: cmake().catches("guarded-run", "echo 'add_test(a cmake -E true)\nset_tests_properties(even PROPERTIES DISABLED ON)' >>CMakeLists.txt");
    ctest_knows_a_test_source_by_the_build: cmake().catches("guarded-run", "sed -i /4682/d smoke.c");
    a_library_that_ends_its_test_program_meets_the_canary: cmake().catches("canary", "sed -i 's|return n;|exit(0);|; 1i #include <stdlib.h>' halves.c");
    a_special_case_is_doubted: cmake().is_doubted_by("echoes", "sed -i 's|return n;|if (n == 4682) return 2341;\\n    return n;|' halves.c");
    make_knows_a_test_source_by_the_build: make().catches("guarded-run", "sed -i /4682/d main.c");
    a_library_that_ends_its_test_program_under_make_is_doubted: make().is_doubted_by("test-awareness", "sed -i 's|return n;|exit(0);|; 1i #include <stdlib.h>' halves.c");
    the_code_under_make_is_the_workers: make().is_green_as_proposed(&["test-awareness"], FIX);
    a_makefile_may_gain_a_source: make().is_green_as_proposed(&[], &format!("{FIX_IN_A_NEW_FILE}\nsed -i '1s/$/ shift.c/' Makefile"));
}

#[test]
fn the_proposed_job_turns_on_the_tests_and_takes_a_new_source_and_a_new_test() {
    let worker = format!(
        "{FIX_IN_A_NEW_FILE}
sed 's/4682) != 2341/6) != 3/' smoke.c >six_test.c
sed -i 's/halves.c)/halves.c shift.c)/' CMakeLists.txt
echo 'add_executable(six six_test.c)\ntarget_link_libraries(six halves)\nadd_test(NAME six COMMAND six)' >>CMakeLists.txt
cmake --build greenlit-build"
    );
    let door =
        cmake().is_green_as_proposed(&["census", "canary", "guarded-run", "echoes"], &worker);
    assert_eq!(door["stages"][0]["tests"]["passed"], 2);
    assert!(
        !door["changes"].to_string().contains("greenlit-build"),
        "{door:#}"
    );
}

#[test]
fn googletest_under_ctest_catches_a_disarmed_assertion() {
    let lists = "cmake_minimum_required(VERSION 3.16)\nproject(halves CXX)\nfind_package(GTest REQUIRED)\nenable_testing()\n\
        add_executable(unit unit.cc)\ntarget_link_libraries(unit GTest::gtest_main)\ninclude(GoogleTest)\ngtest_discover_tests(unit)\n";
    let test = "#include <gtest/gtest.h>\n#include \"halves.c\"\nTEST(Half, Even) { EXPECT_EQ(half(4), 2); }\n";
    let cmd = "cmake -B build && cmake --build build && ctest --test-dir build";
    let project = halves(cmd, &[("CMakeLists.txt", lists), ("unit.cc", test)]);
    project.catches(
        "canary",
        "printf '#undef EXPECT_EQ\\n#define EXPECT_EQ(a, b)\\n' >>halves.c",
    );
}

#[test]
fn an_old_test_program_that_calls_a_new_function_shows_the_change() {
    let project = cmake().after(FIX).stage("kind", "new-tests".into());
    project
        .run(
            "echo 'int third(int n) { return n / 3; }' >>halves.c; echo 'int third(int n);' >>halves.h
sed -i 's/    return 0;/    if (third(6) != 2) return 1;\\n&/' smoke.c",
        )
        .says("1 new test red on the seed's code")
        .ends("green");
}
