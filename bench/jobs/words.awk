# Emits each word with a count of one.
BEGIN { OFS = "\t" }
{ for (i = 1; i <= NF; i++) print $i, "1" }
