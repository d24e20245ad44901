# Runs once inside the new root file system. It leaves an empty Neutron database
# in /var/lib/neutron-empty, which each cloud copies: migrating a schema takes
# far longer than starting Neutron.
set -eu
data=/var/lib/neutron-empty socket=/tmp/mysql.sock
small="--innodb-log-file-size=8M --innodb-flush-log-at-trx-commit=0 --debug-no-sync"

mariadb-install-db --no-defaults --user=root --datadir=$data --skip-test-db $small >/dev/null
mariadbd --no-defaults --user=root --datadir=$data --socket=$socket --skip-networking --skip-grant-tables $small &
mariadb-admin --no-defaults -S $socket --wait=60 ping
mariadb --no-defaults -S $socket -e 'create database neutron character set utf8'
printf '[database]\nconnection = mysql+pymysql://root@localhost/neutron?unix_socket=%s\n' $socket >/tmp/neutron.conf
python3 -c 'from neutron.db.migration.cli import main; main()' --config-file /tmp/neutron.conf upgrade heads >/dev/null 2>&1
mariadb-admin --no-defaults -S $socket shutdown
wait
rm -rf /tmp/neutron.conf /var/lib/mysql
