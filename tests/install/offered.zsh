# usage: zsh -f offered.zsh FOLDER TEXT
# Prints what an interactive zsh, with the completions in FOLDER, shows for TEXT and a tab.
zmodload zsh/zpty
zpty shell "TERM=dumb zsh -f -i"
# The tab must wait until the line editor has the terminal.
zpty -w shell "fpath=(${(q)1} \$fpath); autoload compinit; compinit -u -D; bindkey -e;" \
    "ready() { print RE''ADY }; zle -N zle-line-init ready"
zpty -r shell shown '*READY*'
zpty -w shell "$2"$'\t\C-u'"print DO''NE"
zpty -r shell shown '*DONE*'
print -r -- "$shown"
