# Emits each word with a count of one.
{ for (i = 1; i <= NF; i++) print $i "\t1" }
