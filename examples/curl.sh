#!/bin/sh
# A run with an approval, a streamed follow-up and a download, with nothing but curl and jq.
# Usage: sh examples/curl.sh
set -eu

api() {
  path=$1
  shift
  curl --silent --show-error --fail-with-body --header "Authorization: Bearer $RUNYARD_KEY" "$RUNYARD_URL$path" "$@"
}
field() { printf '%s' "$run" | jq --raw-output "$1"; }

# `wait` returns once the run has ended or needs an answer.
run=$(api '/runs?wait=300' --data '{
  "prompt": "Write a haiku about harbours to haiku.txt.",
  "options": {"tools": ["Read", "Write"], "can_use_tool": {"type": "client"}, "max_budget_usd": 0.5}
}')
id=$(field .id)

while [ "$(field .status)" = waiting ]; do
  field '.requests[0] | "Allowing \(.tool_name) \(.input.file_path)"'
  api "/runs/$id/requests/$(field '.requests[0].id')" --data '{"behavior": "allow"}' --output /dev/null
  run=$(api "/runs/$id?wait=300")
done
field '"\(.status): \(.result.result // .error.message)"'

api "/sessions/$(field .session_id)/files/haiku.txt"

field '{prompt: "Suggest a title. Change no file.", options: {resume: .session_id, tools: [], max_budget_usd: 0.5}}' |
  api /runs --no-buffer --header 'Accept: text/event-stream' --data @- |
  sed -n 's/^data: //p' | jq --raw-output 'select(.type == "result") | .result // .errors[0]'
