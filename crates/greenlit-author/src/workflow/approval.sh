#!/usr/bin/env bash
# The label allows the changes to protected files in the commit that it was added to, unless their author added it.
set -euo pipefail
label=greenlit-approved
event() { jq -r "$1 // empty" "$GITHUB_EVENT_PATH"; }
api() { curl -fsS --retry 3 -H @- "$GITHUB_API_URL/repos/$GITHUB_REPOSITORY/$1" <<<"Authorization: Bearer $TOKEN"; }

number=$(event .number)
if [[ $(event .merge_group.head_ref) =~ /pr-([0-9]+)-[0-9a-f]+$ ]]; then number=${BASH_REMATCH[1]}; fi
pull=$(api "pulls/${number:?the event names no pull request}")
[ "$(jq --arg name "$label" 'any(.labels[]; .name == $name)' <<<"$pull")" = true ] || exit 0

if [ "$(event .action) $(event .label.name)" = "labeled $label" ]; then
  by=$(event .sender.login)
else
  by='' page=1
  while :; do
    events=$(api "issues/$number/events?per_page=100&page=$((page++))")
    by=$(jq -r --arg name "$label" --arg by "$by" \
      '[$by, (.[] | select(.event == "labeled" and .label.name == $name) | .actor.login // "")] | last' <<<"$events")
    [ "$(jq length <<<"$events")" = 100 ] || break
  done
  head=$(event .pull_request.head.sha)
  head=${head:-$(jq -r .head.sha <<<"$pull")}
  runs=$(api "actions/workflows/greenlit.yml/runs?event=pull_request&head_sha=$head&per_page=100")
  [ "$(jq --arg title "$label on #$number" --arg by "$by" --arg head "$head" \
    'any(.workflow_runs[]; [.display_title, .actor.login, .head_sha] == [$title, $by, $head])' <<<"$runs")" = true ] || exit 0
fi
[ "$by" = "$(jq -r .user.login <<<"$pull")" ] || echo "by=$by" >>"$GITHUB_OUTPUT"
