use greenlit_forge::Kind::{GitHub, GitLab, Gitea};
use greenlit_forge::{Kind, Site, connect};
use greenlit_net::Route;
use greenlit_testkit::forge::Hosted;
use serde_json::json;

#[test]
fn every_way_to_write_an_address_names_the_same_repository() {
    for address in [
        "https://github.com/acme/widgets",
        " https://GitHub.com/acme/widgets.git/\n",
        "http://www.github.com/acme/widgets/",
        "https://someone@github.com/acme/widgets.git",
        "https://github.com/acme/widgets/pull/3?tab=files#top",
        "github.com/acme/widgets",
        "github.com:acme/widgets.git",
        "git@github.com:acme/widgets.git",
        "git@github.com:/acme/widgets",
        "ssh://git@ssh.github.com:443/acme/widgets.git",
    ] {
        let site = serde_json::to_value(Site::new(None, address, None).unwrap()).unwrap();
        let expected = json!({ "kind": "github", "url": "https://github.com/acme/widgets", "api": "https://api.github.com/" });
        assert_eq!(site, expected, "{address}");
    }
}

#[test]
fn each_forge_has_its_api_in_its_own_place() {
    for (kind, address, url, api) in [
        (
            Some(GitHub),
            "git@corp.test:a/b.git",
            "https://corp.test/a/b",
            "https://corp.test/api/v3",
        ),
        (
            None,
            "https://corp.ghe.com/a/b",
            "https://corp.ghe.com/a/b",
            "https://api.corp.ghe.com/",
        ),
        (
            None,
            "git@gitlab.com:12/sub/b.git",
            "https://gitlab.com/12/sub/b",
            "https://gitlab.com/api/v4",
        ),
        (
            None,
            "https://gitlab.com/a/sub/b/-/tree/main",
            "https://gitlab.com/a/sub/b",
            "https://gitlab.com/api/v4",
        ),
        (
            Some(GitLab),
            "ssh://git@corp.test:2222/a/b",
            "https://corp.test/a/b",
            "https://corp.test/api/v4",
        ),
        (
            None,
            "https://codeberg.org/a/b/pulls/1",
            "https://codeberg.org/a/b",
            "https://codeberg.org/api/v1",
        ),
        (
            Some(Gitea),
            "http://[::1]:3000/git/a/b.git",
            "http://[::1]:3000/git/a/b",
            "http://[::1]:3000/git/api/v1",
        ),
        (
            Some(Gitea),
            "corp.test:3000/a/b.js",
            "https://corp.test:3000/a/b.js",
            "https://corp.test:3000/api/v1",
        ),
    ] {
        let site = Site::new(kind, address, None).unwrap();
        assert_eq!((site.url.as_str(), site.api.as_str()), (url, api));
    }
}

#[test]
fn a_bad_address_is_refused_without_being_repeated() {
    for (kind, address, api, why) in [
        (None, "https://me:hunter2@github.com/a/b", None, "password"),
        (None, "me:hunter2@github.com/a/b", None, "password"),
        (None, "https://hunter2@corp.test/a/b", None, "--kind"),
        (None, "https://github.com.corp.test/a/b", None, "--kind"),
        (Some(GitLab), "https://github.com/a/b", None, "not gitlab"),
        (
            None,
            "https://hunter2@github.com/a",
            None,
            "does not name a repository",
        ),
        (
            None,
            "https://github.com/a/b%2F..",
            None,
            "does not name a repository",
        ),
        (
            Some(Gitea),
            "file:///a/b",
            None,
            "does not name a repository",
        ),
        (Some(Gitea), "", None, "does not name a repository"),
        (Some(Gitea), "../a/b", None, "folder"),
        (
            None,
            "https://github.com/a/b",
            Some("https://me:hunter2@corp.test"),
            "no login",
        ),
        (
            None,
            "https://github.com/a/b",
            Some("corp.test/api"),
            "https://",
        ),
    ] {
        let error = Site::new(kind, address, api).unwrap_err().to_string();
        assert!(
            error.contains(why) && !error.contains("hunter2"),
            "{address}: {error}"
        );
    }
}

#[test]
fn a_kind_is_read_in_any_case() {
    let kinds = ["GitHub", "GITEA", "Forgejo", "gitlab"]
        .map(|name| name.parse::<Kind>().unwrap().to_string());
    assert_eq!(kinds, ["github", "gitea", "gitea", "gitlab"]);
    assert!("bitbucket".parse::<Kind>().is_err());
}

#[tokio::test]
async fn gitlab_under_a_sub_path_is_asked_for_the_project_without_it() {
    let server = Hosted::gitlab();
    let origin = server.url().replace("/acme/tools/widgets", "");
    let site = Site::new(
        Some(GitLab),
        &format!("{origin}/lab/a/b"),
        Some(&format!("{origin}/lab/api/v4/")),
    )
    .unwrap();
    assert!(
        connect(&site, &server.token(), &Route::default())
            .unwrap()
            .pull(7)
            .await
            .is_err()
    );
    assert_eq!(
        server.exchanges()[0].path,
        "/lab/api/v4/projects/a%2Fb/merge_requests/7"
    );
}
