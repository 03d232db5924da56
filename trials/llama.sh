# shellcheck shell=bash
# For the trials: builds greenlit, and fetches SmolLM2-135M-Instruct and a server for it. Source it from the root.
kept=$PWD/target/local-model

[ -x "$kept/env/bin/llama-server" ] ||
    micromamba create --quiet --yes --prefix "$kept/env" --override-channels --channel conda-forge 'llama.cpp=*=cpu*'
if [ ! -f "$kept/model.gguf" ]; then
    python3 -m venv "$kept/python"
    "$kept/python/bin/pip" install --quiet gguf huggingface_hub safetensors
    HF_HOME=$kept/hub "$kept/python/bin/python" trials/to_gguf.py "$kept/partial.gguf"
    "$kept/env/bin/llama-quantize" "$kept/partial.gguf" "$kept/quantised.gguf" q8_0 >/dev/null 2>&1
    mv "$kept/quantised.gguf" "$kept/model.gguf"
fi
# With the tests, so that this is the build in which a trial can switch something off.
cargo build --quiet --workspace --bins --test cli

scratch=$(mktemp -d) server=
mkdir "$scratch/home"
greenlit=$scratch/greenlit
cp target/debug/greenlit "$greenlit"
port=$(python3 -c 'import socket; s = socket.socket(); s.bind(("127.0.0.1", 0)); print(s.getsockname()[1])')
url=http://127.0.0.1:$port
stop_serving() { [ -z "$server" ] || { kill "$server" && wait "$server"; } || true; }
trap 'stop_serving; rm -rf "$scratch"' EXIT
ask() { curl --silent --fail --noproxy '*' "$@"; }

serve() { # OPTION...
    stop_serving
    env -i "$kept/env/bin/llama-server" --model "$kept/model.gguf" --host 127.0.0.1 --port "$port" --ctx-size 8192 \
        --parallel 1 --seed 1 --flash-attn off --cache-type-k f32 --cache-type-v f32 --jinja --metrics "$@" \
        >"$scratch/server.log" 2>&1 &
    server=$!
    ask --retry 120 --retry-delay 1 --retry-all-errors "$url/health" >/dev/null
}

as_user() { env -i PATH=/usr/bin:/bin HOME="$scratch/home" GREENLIT_HOME="$scratch/state" "$@"; }
