while read -r line; do echo pass; done
