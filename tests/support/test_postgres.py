import psycopg


def test_each_database_is_new_and_outlives_a_restart(postgres):
    first, second = postgres.new_database(), postgres.new_database()
    with psycopg.connect(first) as connection:
        connection.execute("CREATE TABLE kept AS SELECT 7")
    postgres.restart()
    with psycopg.connect(first) as connection:
        assert connection.execute("SELECT * FROM kept").fetchall() == [(7,)]
    with psycopg.connect(second) as connection:
        assert connection.execute("SELECT to_regclass('kept')").fetchall() == [(None,)]
