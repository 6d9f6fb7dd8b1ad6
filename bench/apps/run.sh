#!/bin/bash
# Runs one real application: run.sh CASE OUTDIR. docs/performance.md describes the cases.
#   DOTNET_ROOT, PWSH_HOME, ASPNET_ROOT  where the SDK, PowerShell and ASP.NET Core are installed
#   RUNTIME  absolute path of the program under test (default: the stock dotnet)
#   WRAP     an optional prefix for it, such as "/usr/bin/time -v"
set -eu
here=$(cd "$(dirname "$0")" && pwd)
mkdir -p "$2"; out=$(cd "$2" && pwd)
export DOTNET_CLI_TELEMETRY_OPTOUT=1 DOTNET_NOLOGO=1 DOTNET_CLI_WORKLOAD_UPDATE_NOTIFY_DISABLE=1 \
    DOTNET_GENERATE_ASPNET_CERTIFICATE=false DOTNET_CLI_HOME=$out/home MSBUILDDISABLENODEREUSE=1 \
    POWERSHELL_TELEMETRY_OPTOUT=1 POWERSHELL_UPDATECHECK=Off
sdk=$(echo "$DOTNET_ROOT"/sdk/10.*)
refs() { printf -- '-r:%s\n' "$DOTNET_ROOT"/packs/Microsoft.$1.App.Ref/*/ref/net10.0/*.dll; }
run() { exec ${WRAP:-} "${RUNTIME:-$DOTNET_ROOT/dotnet}" "$@"; }
csc=("$sdk/Roslyn/bincore/csc.dll" -nologo -noconfig -nostdlib -optimize+ -deterministic)
project() {
    rm -rf "$out/console"; cp -r "$here/console" "$out"; chmod -R u+w "$out/console"; cd "$out/console"
    if [ -n "${RUNTIME:-}" ]; then # Otherwise MSBuild starts the compiler's apphost, which runs on the stock runtime.
        printf '#!/bin/sh\nexec "%s" "%s" "$@"\n' "$RUNTIME" "${csc[0]}" > "$out/csc.sh"; chmod +x "$out/csc.sh"
        export CscToolPath=$out CscToolExe=csc.sh
    fi
}

case $1 in
csc_hello) run "${csc[@]}" $(refs NETCore) -out:"$out/hello.dll" "$here/hello.cs" ;;
csc_large) bash "$here/make_large.sh" > "$out/large.cs"
    run "${csc[@]}" $(refs NETCore) -nullable:enable -out:"$out/large.dll" "$out/large.cs" ;;
vbc_hello) run "$sdk/Roslyn/bincore/vbc.dll" -nologo -noconfig -nostdlib -optimize+ -deterministic \
    -vbruntime:"$(echo "$DOTNET_ROOT"/packs/Microsoft.NETCore.App.Ref/*/ref/net10.0/Microsoft.VisualBasic.dll)" \
    '-define:_MYTYPE="Empty"' $(refs NETCore) -out:"$out/hello_vb.dll" "$here/hello.vb" ;;
fsc_hello) run "$sdk/FSharp/fsc.dll" --nologo --noframework --targetprofile:netcore --target:exe --optimize+ \
    --deterministic+ --nowin32manifest $(refs NETCore) -r:"$sdk/FSharp/FSharp.Core.dll" -o:"$out/hello_fs.dll" "$here/hello.fs" ;;
fsi_script) run "$sdk/FSharp/fsi.dll" --nologo --exec "$here/script.fsx" ;;
msbuild) project; run "$sdk/MSBuild.dll" -nologo -restore -v:q -tl:off -m:1 -nodeReuse:false -p:UseSharedCompilation=false ;;
dotnet_build) project; run "$sdk/dotnet.dll" build -v:q -tl:off --disable-build-servers ;;
pwsh_hello) run "$PWSH_HOME/pwsh.dll" -NoProfile -c '1 + 1' ;;
pwsh_script) run "$PWSH_HOME/pwsh.dll" -NoProfile -File "$here/script.ps1" ;;
pwsh_loop) run "$PWSH_HOME/pwsh.dll" -NoProfile -File "$here/loop.ps1" "${MINUTES:-1}" ;;
web_build) install -m 644 "$here/web.runtimeconfig.json" "$out"
    run "${csc[@]}" $(refs NETCore) $(refs AspNetCore) -out:"$out/web.dll" "$here/web.cs" ;;
web) export DOTNET_ROOT=$ASPNET_ROOT; cd "$out"; run web.dll "${PORT:-5077}" "${MINUTES:-2}" ;;
*) echo "unknown case: $1" >&2; exit 2 ;;
esac
