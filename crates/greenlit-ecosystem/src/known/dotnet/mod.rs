//! `dotnet test`, with xUnit, NUnit or MSTest under VSTest. Its report is TRX.

mod project;
mod recipe;

use super::csharp;
use crate::entry::{
    Detection, Ecosystem, Format, Hook, Manifest, Output, Packages, Sample, TestRunner, Tool,
};
use crate::formats::trx;
use crate::home::{self, Home};

pub static ECOSYSTEM: Ecosystem = Ecosystem {
    title: "`dotnet test`",
    language: Some(&csharp::ECOSYSTEM),
    tools: &[
        Tool::tests(
            "dotnet (?:vs)?test",
            &["*.runsettings", "*xunit.runner.json", "*testconfig.json"],
        ),
        Tool {
            compiles: true,
            ..Tool::builds("dotnet", CONFIG)
        },
    ],
    home: Some(Home {
        is_needed: |policy| home::is_on_path(policy, "dotnet"),
        // To the SDK each sandbox is a new user, who has not turned these off as the real one may have.
        set_variables: |policy, _, _| {
            policy.set("DOTNET_NOLOGO", "true");
            policy.set("DOTNET_CLI_TELEMETRY_OPTOUT", "true");
            policy.set("DOTNET_CLI_WORKLOAD_UPDATE_NOTIFY_DISABLE", "true");
            policy.set("DOTNET_GENERATE_ASPNET_CERTIFICATE", "false");
        },
        files: &[],
    }),
    hook: Hook {
        shims: &[("dotnet", include_str!("../../../kit/shim-dotnet.sh"))],
        prepare: |stage| {
            if home::is_on_path(stage.policy, "dotnet") {
                stage.policy.set("GREENLIT_TREE", stage.workspace.tree());
            }
        },
        ..Hook::NONE
    },
    runner: Some(TestRunner::new("Dotnet", trx::read, SAMPLE)),
    output: Output {
        failure: &[r"^\s+Failed \S.* \[[^\]]*s\]$"],
        no_tests: &["No test is available in .*"],
        no_runner: &[
            r".*error (?:MSB1003|MSB1011|NETSDK1045): .*",
            r"\s*A compatible \.NET SDK was not found\.",
            r".*You must install or update \.NET to run this application\.",
        ],
        no_dependencies: &[r".*error (?:NU1301|NETSDK1004|NETSDK1064): .*"],
        no_module: &[r"error NU110[12]: Unable to find package ([\w.-]*\w)"],
        foreign_path: &[r"/\.nuget/packages/"],
        ..Output::NONE
    },
    detection: Some(Detection {
        title: ".NET",
        reads: &["*.csproj", "**/*{Test,test,Spec}*.csproj", "global.json"],
        recipe: recipe::of,
        is_last_resort: false,
    }),
    programs: &[(
        "dotnet",
        "install the .NET SDK from https://dotnet.microsoft.com/download",
    )],
    packages: Packages {
        manifests: &[
            Manifest {
                files: &["*.csproj", "Directory.Packages.props"],
                format: project::FORMAT,
                is_package: false,
            },
            Manifest {
                files: &["packages.lock.json"],
                format: Format::Lock,
                is_package: false,
            },
        ],
        installers: &["dotnet restore"],
        ..Packages::NONE
    },
    ..Ecosystem::EMPTY
};

#[rustfmt::skip]
const CONFIG: &[&str] = &[
    "*.{cs,fs,vb}proj", "*proj.user", "*.{sln,slnx,slnf}", "*.props", "*.targets", "Directory.Build.rsp", "global.json",
    "[Nn]u[Gg]et.[Cc]onfig", "dotnet-tools.json", ".editorconfig", "*.globalconfig", "*.ruleset",
];

const SAMPLE: Sample = Sample {
    command: "dotnet test",
    files: &[
        (
            "SumsTests.cs",
            "using Xunit;\n\nnamespace Sums;\n\npublic class SumsTests\n{\n    [Fact]\n    public void Adds() => Assert.Equal(2, 1 + 1);\n\n\
            \x20   [Fact]\n    public void Halves() => Assert.Equal(2, 4);\n}\n",
        ),
        (
            "Sums.csproj",
            "<Project Sdk=\"Microsoft.NET.Sdk\">\n<PropertyGroup><TargetFramework>net10.0</TargetFramework></PropertyGroup>\n<ItemGroup>\n\
            <PackageReference Include=\"Microsoft.NET.Test.Sdk\" Version=\"17.14.1\" />\n\
            <PackageReference Include=\"xunit\" Version=\"2.9.3\" />\n\
            <PackageReference Include=\"xunit.runner.visualstudio\" Version=\"3.1.4\" />\n</ItemGroup>\n</Project>\n",
        ),
    ],
    report: "<TestRun><Results>\n<UnitTestResult testId=\"1\" testName=\"Sums.SumsTests.Adds\" outcome=\"Passed\" />\n\
        <UnitTestResult testId=\"2\" testName=\"Sums.SumsTests.Halves\" outcome=\"Failed\" />\n</Results><TestDefinitions>\n\
        <UnitTest id=\"1\"><TestMethod codeBase=\"/tree/bin/Debug/net10.0/Sums.dll\" className=\"Sums.SumsTests\" name=\"Adds\" /></UnitTest>\n\
        <UnitTest id=\"2\"><TestMethod codeBase=\"/tree/bin/Debug/net10.0/Sums.dll\" className=\"Sums.SumsTests\" name=\"Halves\" /></UnitTest>\n\
        </TestDefinitions></TestRun>\n",
    passed: "Adds",
    failed: "Halves",
    failure_line: "  Failed Sums.SumsTests.Halves [2 ms]",
};
