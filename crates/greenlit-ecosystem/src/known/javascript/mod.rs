//! JavaScript and TypeScript on Node: their packages and checkers, and the hook that is loaded into
//! each process.

pub mod canaries;
mod chains;
pub mod context;
mod syntax;

use crate::entry::{Ecosystem, Format, Hook, Manifest, Markers, Output, Packages, Tool};

pub const SOURCES: &[&str] = &[
    "js", "jsx", "cjs", "mjs", "ts", "tsx", "mts", "cts", "vue", "svelte",
];
#[rustfmt::skip]
const CONFIG: &[&str] = &[
    "package.json", "package-lock.json", "npm-shrinkwrap.json", "pnpm-lock.yaml", "yarn.lock", "pnpm-workspace.yaml",
    "bun.lock", "bun.lockb", "bunfig.toml",
    ".npmrc", ".yarnrc*", ".yarn", ".pnpmfile.*", ".pnp.*", "node_modules", "node.config.json", "binding.gyp",
    "tsconfig*.json", "babel.config.*", ".babelrc*", ".swcrc", ".nycrc*", "nyc.config.*", ".c8rc*",
    // Node, Nx and Vite load these, and a variable in one can load code or turn a check off.
    ".env", ".env.{local,test,test.local,ci}", ".{local,test}.env",
];
/// One runner can start another, so each has them all.
#[rustfmt::skip]
pub const TEST_CONFIG: &[&str] = &[
    "jest.*", "jest-preset.*", "vitest.*", "vite.config.*", "setupTests.*", ".mocharc*", "mocha.opts",
    "ava.config.*", ".taprc", ".tapeignore",
];
#[rustfmt::skip]
const TEST_FILES: &[&str] = &[
    "__tests__", "__fixtures__", "__mocks__", "__snapshots__", "*.spec.{js,jsx,cjs,mjs,ts,tsx,mts,cts}", "*.test-d.*",
    "*_spec.js", "test_*.js", "test-*.{js,cjs,mjs,ts}", "test.{js,cjs,mjs,ts}", "tests.js",
];

pub static ECOSYSTEM: Ecosystem = Ecosystem {
    title: "JavaScript, TypeScript",
    extensions: SOURCES,
    test_files: TEST_FILES,
    syntax: Some(&syntax::SYNTAX),
    tools: &[
        Tool::builds("node|npm|npx|pnpm|yarn|bunx?|turbo|nx|lerna", CONFIG),
        Tool::checks(
            r"eslint|oxlint|xo|(?:semi)?standard",
            &[
                "eslint.config.*",
                ".eslintrc*",
                ".eslintignore",
                ".oxlintrc*",
                ".xo-config*",
                "xo.config.*",
            ],
            Markers {
                example: "eslint-disable",
                extensions: SOURCES,
                pattern: r"(?:es|ox)lint-disable|/\*\s*(?:eslint|globals?)\s",
            },
        ),
        Tool::checks(
            r"tsc|tsgo|tsd",
            &["tsconfig*.json", "jsconfig.json"],
            Markers {
                example: "@ts-ignore",
                extensions: SOURCES,
                pattern: r"@ts-(?:ignore|nocheck|expect-error)",
            },
        ),
        Tool::checks(
            r"jshint|tslint",
            &[".jshintrc", ".jshintignore", "tslint.json"],
            Markers {
                example: "// jshint ignore:line",
                extensions: SOURCES,
                pattern: r"(?://|/\*)\s*(?:jshint\s|tslint:disable)",
            },
        ),
        Tool::checks(
            r"biome",
            &["biome.json", "biome.jsonc"],
            Markers {
                example: "biome-ignore",
                extensions: SOURCES,
                pattern: r"biome-ignore",
            },
        ),
        Tool::checks(
            r"prettier",
            &[".prettierrc*", "prettier.config.*", ".prettierignore"],
            Markers {
                example: "prettier-ignore",
                extensions: SOURCES,
                pattern: r"prettier-ignore",
            },
        ),
        Tool::checks(
            r"nyc|c8|coverage|tap",
            &[],
            Markers {
                example: "istanbul ignore",
                extensions: SOURCES,
                pattern: r"(?:istanbul|c8|v8) ignore|node:coverage (?:disable|ignore)",
            },
        ),
    ],
    hook: Hook {
        shims: &[("node", include_str!("../../../kit/shim-node.sh"))],
        files: &[
            ("node_modules/kit.cjs", include_str!("../../../kit/kit.cjs")),
            (
                "node_modules/probe.cjs",
                include_str!("../../../kit/probe.cjs"),
            ),
            (
                "node_modules/hook.cjs",
                include_str!("../../../kit/hook.cjs"),
            ),
            (
                "node_modules/forgiving.cjs",
                include_str!("../../../kit/forgiving.cjs"),
            ),
        ],
        ..Hook::NONE
    },
    canaries: Some(canaries::plant),
    output: Output {
        no_tests: &["No tests? (?:files )?found, exiting .*"],
        no_module: &[r#"Cannot find (?:module|package) ['"]([\w@][^'"]*)['"]"#],
        unparsed: &["error TS1[0-9]{3}:"],
        foreign_path: &["node_modules/", "node:internal"],
        ..Output::NONE
    },
    packages: Packages {
        manifests: &[
            Manifest {
                files: &["package.json"],
                format: Format::Json,
                is_package: true,
            },
            Manifest {
                files: &[
                    "package-lock.json",
                    "npm-shrinkwrap.json",
                    "pnpm-lock.yaml",
                    "yarn.lock",
                    "bun.lock",
                ],
                format: Format::Lock,
                is_package: false,
            },
        ],
        registries: &["registry.npmjs.org", "registry.yarnpkg.com"],
        plugins: &["(?:node|npm)$"],
        hosts: &[
            "registry.npmjs.org",
            "registry.yarnpkg.com",
            "repo.yarnpkg.com",
        ],
        names_hosts: |path| {
            [
                ".npmrc",
                ".yarnrc",
                ".yarnrc.yml",
                "package-lock.json",
                "npm-shrinkwrap.json",
                "pnpm-lock.yaml",
                "yarn.lock",
                "bun.lock",
                "bunfig.toml",
            ]
            .iter()
            .any(|name| path.ends_with(name))
        },
        installers: &[
            "(?:npm|pnpm|yarn|bun) (?:ci|install|i|fetch)|yarn$|yarn -|corepack enable|husky",
        ],
        build_hooks: &["binding.gyp"],
        ..Packages::NONE
    },
    interpreters: &["node", "tsx", "ts-node", "npx", "bun"],
    litter: &["node_modules", ".nyc_output"],
    ..Ecosystem::EMPTY
};
