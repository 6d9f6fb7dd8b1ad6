function __cilica_candidates
    set -l words (commandline -opc)
    set -l current (commandline -ct)
    command $words[1] completions after $words[2..] "$current" 2>/dev/null | string match -v ''
end
complete -c cilica -a '(__cilica_candidates)'
