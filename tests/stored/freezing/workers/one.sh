echo "$1" >> "$SHOP_CALLS"
[ -z "$SHOP_IS_FREEZING" ] || sleep 0.15
case $1 in */2) echo 'no price' >&2; exit 3 ;; esac
echo '{"part": 0} {"part": 1}'
