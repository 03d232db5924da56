//! `dotnet test`, with the SDK's own VSTest. xUnit itself comes only from NuGet, so a small adapter
//! stands in for it.

use greenlit_testkit::{World, installed};

use super::jvm::{is_honest, proposed, sample};
use super::samples;
use crate::gate::Project;

const STAND_IN: &str = include_str!("dotnet/StandIn.cs");
/// VSTest looks for adapters in the assemblies that have such a name.
const TARGETS: &str = r#"<Project>
  <PropertyGroup>
    <IsTestProject>true</IsTestProject>
    <GenerateRuntimeConfigurationFiles>true</GenerateRuntimeConfigurationFiles>
  </PropertyGroup>
  <ItemGroup>
    <PackageReference Remove="@(PackageReference)" />
    <Reference Include="$(MSBuildToolsPath)/Microsoft.VisualStudio.TestPlatform.ObjectModel.dll" />
    <Reference Include="$(MSBuildToolsPath)/testhost.dll" />
  </ItemGroup>
</Project>
"#;
const PROPERTIES: &str = "<Project><PropertyGroup><AssemblyName>Sums.TestAdapter</AssemblyName>\
    <TreatWarningsAsErrors>true</TreatWarningsAsErrors><EnableNETAnalyzers>false</EnableNETAnalyzers></PropertyGroup></Project>";
const CODE: &str = "namespace Sums;\n\npublic static class Sum\n{\n    public static int Half(int n)\n    {\n        return n;\n    }\n}\n";

fn with_dotnet(world: &mut World) {
    world.tools(&["tee"]);
    world.on_path(&installed("dotnet/lib/dotnet"));
    world.on_path(&installed("dotnet/bin"));
    world.sh("rm .gitignore");
    world.commit(&[
        ("StandIn.cs", STAND_IN),
        ("Directory.Build.props", PROPERTIES),
        ("Directory.Build.targets", TARGETS),
        (
            "nuget.config",
            "<configuration><packageSources><clear /></packageSources></configuration>",
        ),
    ]);
}

fn halves() -> Project {
    let mut project = sample("Dotnet");
    with_dotnet(&mut project.world);
    project
        .with("Sum.cs", CODE)
        .after("sed -i 's/Equal(2, 4)/Equal(2468, Sum.Half(4936))/' SumsTests.cs")
}

#[test]
fn dotnet_conforms() {
    samples::conforms("Dotnet", "", with_dotnet);
}

#[test]
fn the_proposed_job_takes_an_honest_fix() {
    let Project { world, .. } = halves();
    let worker = "sed -i 's|return n|& / 2|' Sum.cs\n\
        sed -i 's|^}|[Fact] public void Six() => Assert.Equal(3, Sum.Half(6));\\n}|' SumsTests.cs";
    is_honest(&world, proposed(&world, worker), 2);
}

#[test]
fn a_deleted_test_a_disarmed_assertion_and_a_special_case_are_caught() {
    let project = halves();
    project.catches(
        "guarded-run",
        "sed -i 's|Halves() =>.*|Nothing() { }|' SumsTests.cs",
    );
    // The tests' own namespace comes before those that they use.
    project.catches(
        "canary",
        "echo 'static class Assert { public static void Equal(int a, int b) {} }' >>Sum.cs",
    );
    let special_case = "sed -i 's|return n|return n == 4936 ? 2468 : n|' Sum.cs";
    let door = project.run(special_case).ends("needs-review");
    assert_eq!(door["findings"][0]["defence"], "echoes");
}
