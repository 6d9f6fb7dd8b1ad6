_cilica() {
    local IFS=$'\n' current=${COMP_WORDS[COMP_CWORD]}
    COMPREPLY=($("$1" completions after "${COMP_WORDS[@]:1:COMP_CWORD-1}" "$current" 2>/dev/null))
    # The first word is a command or a program. Elsewhere, bash offers files if there is nothing else.
    if ((COMP_CWORD == 1 && ${#COMPREPLY[@]})); then
        compopt -o filenames 2>/dev/null
        mapfile -t -O "${#COMPREPLY[@]}" COMPREPLY < <(compgen -f -- "$current")
    fi
}
complete -o default -F _cilica cilica
