# Runs script.ps1 again and again for some minutes. Prints the working set after each turn, in megabytes.
param([double] $Minutes)
$ErrorActionPreference = 'Stop'

$script = Join-Path $PSScriptRoot script.ps1
$expected = (& $script) -join "`n"
$clock = [Diagnostics.Stopwatch]::StartNew()
while ($clock.Elapsed.TotalMinutes -lt $Minutes) {
    $output = (& $script) -join "`n"
    if ($output -cne $expected) { throw "The script printed something else:`n$output" }
    [Environment]::WorkingSet -shr 20
}
