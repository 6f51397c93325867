/* $title */

${tables}static void layer_$number($parameters)
{
$pointers$step}
