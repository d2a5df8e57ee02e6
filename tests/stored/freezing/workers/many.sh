while read -r url; do
    echo "$url" >> "$SHOP_CALLS"
    for part in 0 1; do
        echo "{\"url\": \"$url\", \"part\": $part}"
        [ -z "$SHOP_IS_FREEZING" ] || sleep "0.1${url##*/}"
    done
    [ "$1" != receipts ] || echo "{\"#done\": \"$url\"}"
done
