#compdef cilica

local -a candidates
candidates=(${(f)"$("$words[1]" completions after "${(@)words[2,CURRENT-1]}" "$PREFIX" 2>/dev/null)"})
compadd -a candidates
# The first word is a command or a program.
if ((CURRENT == 2 || !$#candidates)); then
    _files
fi
