# Completes jobmeter's command line in bash. The commands, options and choices come from its own --help.

_jobmeter_commands() {
    "$1" --help 2>/dev/null |
        awk 'tolower($0) == "subcommands:" { on = 1; next } !NF { on = 0 } on && /^  [a-z]/ { print $1 }'
}

# A line for each spelling of an option: the spelling, then what the help shows for its value, if it takes one.
_jobmeter_options() {
    "$@" --help 2>/dev/null | awk '/^ +-/ && !/^         / {
        sub(/^ +/, ""); gsub(/, +-/, ",-"); sub(/  .*/, "")
        count = split($1, spellings, ",")
        for (at = 1; at <= count; ++at) print spellings[at], ($2 ~ /^[A-Z][A-Z]/ ? $2 : "")
    }'
}

_jobmeter_offer() {
    mapfile -t COMPREPLY < <(compgen "$@")
}

_jobmeter_value() {
    local kind=$1 word=$2 choices
    if [[ $kind == *'{'* ]]; then
        choices=${kind#*\{}
        choices=${choices%\}*}
        _jobmeter_offer -P "${word%"${word##*,}"}" -W "${choices//,/ }" -- "${word##*,}"
    elif [[ $kind == FOLDER* ]]; then
        compopt -o filenames 2>/dev/null
        _jobmeter_offer -d -- "$word"
    fi
}

# An empty reply leaves it to bash, which completes file names.
_jobmeter() {
    local program=${COMP_WORDS[0]/#\~/$HOME} word=${COMP_WORDS[COMP_CWORD]} previous=${COMP_WORDS[COMP_CWORD - 1]}
    local at spelling kind options=
    COMPREPLY=()

    for ((at = 2; at < COMP_CWORD; ++at)); do
        [[ ${COMP_WORDS[at]} == -- ]] || continue
        if declare -F _command_offset >/dev/null; then  # from the bash-completion package
            _command_offset $((at + 1))
        elif ((at + 1 == COMP_CWORD)); then
            _jobmeter_offer -c -- "$word"
        fi
        return
    done

    if ((COMP_CWORD == 1)) && [[ $word != -* ]]; then
        _jobmeter_offer -W "$(_jobmeter_commands "$program")" -- "$word"
        return
    fi
    while read -r spelling kind; do
        if [[ $spelling == "$previous" && $kind ]]; then
            _jobmeter_value "$kind" "$word"
            return
        fi
        options+=" $spelling"
    done < <(_jobmeter_options "$program" "${COMP_WORDS[@]:1:COMP_CWORD > 1}")
    if [[ $word == -* ]]; then
        _jobmeter_offer -W "$options" -- "$word"
    fi
}

complete -o default -F _jobmeter jobmeter
