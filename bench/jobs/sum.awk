# Adds up the counts of each word. Appending "" makes words compare as text, even "nan" and "inf".
BEGIN { FS = OFS = "\t"; word = "" }
$1 != word { if (NR > 1) print word, sum; word = $1 ""; sum = 0 }
{ sum += $2 }
END { if (NR) print word, sum }
