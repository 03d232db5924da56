# shellcheck shell=sh
# The sandbox's `~/.mavenrc`. `mvn` and `mvnw` both read it before anything else, with their own arguments. It runs the
# same script again, with the sandbox's home and proxy, and exits in its place.
if [ -n "${GREENLIT_MAVEN_AGAIN-}" ]; then
    unset GREENLIT_MAVEN_AGAIN
    return 0
fi

maven() { GREENLIT_MAVEN_AGAIN=1 /bin/sh "$0" "$@"; }

scratch=${TMPDIR:-/tmp}/maven-$$
mkdir -p "$scratch"
trap 'rm -rf "$scratch"' EXIT

# The proxy's password stays in the environment, and is in no file and no argument.
proxy=${HTTPS_PROXY-}
proxy=${proxy#*://}
proxy=${proxy%/}
{
    echo '<settings><mirrors>'
    printf '%s\n' "${GREENLIT_MAVEN_MIRRORS-}" | while read -r id repositories address; do
        [ -z "$id" ] || echo "<mirror><id>$id</id><mirrorOf>$repositories</mirrorOf><url>${address#*=}</url></mirror>"
    done
    echo '</mirrors><proxies>'
    for protocol in ${proxy:+http https}; do
        address=${proxy##*@}
        echo "<proxy><id>$protocol</id><protocol>$protocol</protocol>"
        echo "<host>${address%:*}</host><port>${address##*:}</port>"
        echo "<nonProxyHosts>$(printf %s "${NO_PROXY-}" | tr , '|')</nonProxyHosts>"
        if [ "$address" != "$proxy" ]; then
            login=${proxy%@*}
            export GREENLIT_PROXY_PASSWORD="${login#*:}"
            echo "<username>${login%%:*}</username><password>\${env.GREENLIT_PROXY_PASSWORD}</password>"
        fi
        echo '</proxy>'
    done
    echo '</proxies></settings>'
} >"$scratch/settings.xml"

options=" $* $([ ! -f .mvn/maven.config ] || tr '\r\n' '  ' <.mvn/maven.config) "
# Where the project has settings of its own, these take the place of the machine's.
if [ -e "$HOME/.m2/settings.xml" ]; then
    case $options in *" -s"* | *" --settings"*) ;; *) set -- --settings "$HOME/.m2/settings.xml" "$@" ;; esac
    options="$options--settings "
fi
case $options in
*" -s"* | *" --settings"*)
    case $options in *" -gs"* | *" --global-settings"*) ;; *) set -- --global-settings "$scratch/settings.xml" "$@" ;; esac
    ;;
*) set -- --settings "$scratch/settings.xml" "$@" ;;
esac

# The JVM takes its home from the list of users. `MAVEN_OPTS` is split at blanks, so it cannot hold every path.
case $HOME in *[!A-Za-z0-9/._-]*) ;; *) export MAVEN_OPTS="-Duser.home=$HOME ${MAVEN_OPTS-}" ;; esac
repository=$HOME/.m2/repository
case "$options${MAVEN_OPTS-}" in *maven.repo.local=*) ;; *) set -- "-Dmaven.repo.local=$repository" "$@" ;; esac
set -- "-Duser.home=$HOME" "-Djava.io.tmpdir=${TMPDIR:-/tmp}" "$@"

if [ -n "${GREENLIT_MAVEN_HOOK-}" ] && [ -z "${GREENLIT_NESTED-}" ]; then
    # shellcheck source=/dev/null
    . "$GREENLIT_MAVEN_HOOK"
fi

kept=${GREENLIT_MAVEN_DOWNLOADS-}
unset GREENLIT_MAVEN_DOWNLOADS
if [ -d "$kept" ] && [ ! -e "$repository" ]; then
    mkdir -p "$HOME/.m2"
    cp -R "$kept" "$repository"
fi
maven "$@"
status=$?

# Only releases that came from a registry are kept for the next `setup`. What a build installed is made of its sources.
if [ -n "$kept" ] && [ -d "$repository" ] && rm -rf "$kept.new" && cp -R "$repository" "$kept.new"; then
    find "$kept.new" \( -name '*-SNAPSHOT' -o -name 'maven-metadata*' -o -name '*.lastUpdated' \
        -o -name resolver-status.properties \) -prune -exec rm -rf {} +
    find "$kept.new" -name _remote.repositories -exec grep -l '>=$' {} + | while read -r list; do
        rm -rf "${list%/*}"
    done
    find "$kept.new" -type f | while read -r file; do
        [ -e "${file%/*}/_remote.repositories" ] || rm -f "$file"
    done
    rm -rf "$kept"
    mv "$kept.new" "$kept"
fi
exit "$status"
