while read -r line; do line=${line#*'"legal": ["'}; echo "${line%%\"*}"; done
