//! PHP and Composer.

mod composer;
mod syntax;

use crate::entry::{
    Detection, Ecosystem, Format, Launcher, Manifest, Markers, Output, Packages, Tool,
};

pub static ECOSYSTEM: Ecosystem = Ecosystem {
    title: "PHP",
    extensions: &["php"],
    test_files: &["*Test.php", "*.phpt", "Tests/**/*.php"],
    tools: &[
        Tool::builds(r"composer(?:\.phar)?", &["composer.json", "composer.lock"]),
        Tool::checks(
            r"phpstan(?:\.phar)?",
            &[
                "phpstan*.neon",
                "phpstan*.neon.dist",
                "phpstan-baseline.php",
            ],
            Markers {
                example: "// @phpstan-ignore-line",
                extensions: &["php"],
                pattern: "@phpstan-ignore",
            },
        ),
        Tool::checks(
            r"psalm(?:\.phar)?",
            &["psalm*.xml", "psalm.xml.dist"],
            Markers {
                example: "/** @psalm-suppress */",
                extensions: &["php"],
                pattern: "@psalm-suppress",
            },
        ),
        Tool::checks(
            r"phpcs(?:\.phar)?",
            &["{,.}phpcs.xml{,.dist}"],
            Markers {
                example: "// phpcs:ignore",
                extensions: &["php"],
                pattern: "phpcs:(?:ignore|disable|set)|@codingStandardsIgnore",
            },
        ),
    ],
    output: Output {
        no_runner: &[
            "Could not open input file: .*",
            r"\s*Composer could not find a composer\.json file.*",
        ],
        no_dependencies: &[r".*Failed opening required '[^']*vendor/autoload\.php'.*"],
        no_module: &[r#"(?:Class|Interface|Trait) ["']([\w\\]+)["'] not found"#],
        unparsed: &["parse error"],
        foreign_path: &["/usr/share/php/", "phar://"],
        ..Output::NONE
    },
    detection: Some(Detection {
        title: "PHP",
        reads: &[
            "composer.json",
            "phpstan{,.dist}.neon{,.dist}",
            "{,.}phpcs.xml{,.dist}",
        ],
        recipe: composer::recipe,
        is_last_resort: false,
    }),
    programs: &[
        (
            "php",
            "install PHP (`apt install php-cli php-xml php-mbstring`, `brew install php`)",
        ),
        (
            "composer",
            "install Composer (`apt install composer`, `brew install composer`)",
        ),
    ],
    packages: Packages {
        manifests: &[
            Manifest {
                files: &["composer.json"],
                format: Format::Lines {
                    is_owned: composer::is_owned,
                    is_forbidden: composer::is_forbidden,
                },
                is_package: true,
            },
            Manifest {
                files: &["composer.lock"],
                format: Format::Lock,
                is_package: false,
            },
        ],
        hosts: &["repo.packagist.org"],
        names_hosts: |path| path.ends_with("composer.lock"),
        installers: &["composer install"],
        ..Packages::NONE
    },
    launcher: Some(Launcher {
        programs: &["composer", "composer.phar"],
        reads: &["composer.json"],
        parse: composer::scripts,
    }),
    interpreters: &["php"],
    syntax: Some(&syntax::SYNTAX),
    ..Ecosystem::EMPTY
};
