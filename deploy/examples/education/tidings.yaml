# A city's school database (schema.sql) feeds the city, one district and one school.
# "tidings demo" runs a copy of this file with its variables filled in.

# Settings of this process. The store, where tidings keeps its state, defaults to the source.
temporal:
  address: ${TEMPORAL_ADDRESS:-127.0.0.1:7233}
  ui: ${TEMPORAL_UI:-http://127.0.0.1:8233} # the console links each batch to it
mqtt:
  url: ${MQTT_URL:-tcp://127.0.0.1:1883}
  username: hub # the only account that may publish; "tidings acl mosquitto" prints the broker's rules
  password: ${MQTT_PASSWORD}
listen: ${LISTEN:-127.0.0.1:8480} # the feed, the console and the metrics

# Definitions. "tidings apply" saves them as a revision, and running processes follow it.
hub:
  name: edu
  source: ${SOURCE_URL}
  archive: {at: "02:00", zone: Asia/Shanghai}

  entities:
    # The simplest entity is one table. Its scope makes the topic: organization/5101/07.
    organization:
      table: organization
      code: 6
      scope: [city, district]
      evolve: true # it follows its table's migrations (migration.sql), so new columns are published unreviewed

    school:
      table: school
      code: 5
      scope: [city, district, code]

    # This scope comes through a join. "watch" tells which records a change to another table touches.
    teacher:
      table: teacher
      code: 4
      query: |
        SELECT t.*, s.city, s.district, s.code AS school
        FROM teacher t JOIN school s ON s.id = t.school_id
      scope: [city, district, school]
      exclude: [salary] # never leaves the source
      watch:
        school: {keys: "SELECT id FROM teacher WHERE school_id = :id"}

    # One record out of five tables.
    student:
      description: A student with phones and guardians
      table: student
      code: 1 # a change's type is its operation, then this code: 11 insert, 21 delete, 31 update
      query: |
        SELECT p.*, s.city, s.district, s.code AS school,
               ARRAY(SELECT number FROM student_phone WHERE student_id = p.id ORDER BY number) AS phones,
               ARRAY(SELECT g.name FROM family f JOIN guardian g ON g.id = f.guardian_id
                     WHERE f.student_id = p.id ORDER BY g.id) AS guardians
        FROM student p JOIN school s ON s.id = p.school_id
      scope: [city, district, school]
      exclude: [password_hash]
      critical: [name, school_id] # an update of one of these has the type 41
      content: [name] # the change keeps this column's old and new value
      rversion: rversion # an even number after the row changes, and odd once that is published
      watch:
        student_phone: {key: [student_id]}
        family: {key: [student_id]}
        guardian: {keys: "SELECT student_id FROM family WHERE guardian_id = :id"}
        school: {keys: "SELECT id FROM student WHERE school_id = :id"}

    student_detail:
      table: student_detail
      code: 2
      query: |
        SELECT d.*, s.city, s.district, s.code AS school
        FROM student_detail d JOIN student p ON p.id = d.student_id JOIN school s ON s.id = p.school_id
      scope: [city, district, school]
      columns: [student_id, born, address, height_cm] # the scope's columns need not be published
      watch:
        student: {key: [id]}
        school: {keys: "SELECT id FROM student WHERE school_id = :id"}

    # Several rows with one key put a record in several scopes: one for each child's school.
    guardian:
      table: guardian
      code: 3
      query: |
        SELECT DISTINCT g.*, s.city, s.district, s.code AS school
        FROM guardian g JOIN family f ON f.guardian_id = g.id
        JOIN student p ON p.id = f.student_id JOIN school s ON s.id = p.school_id
      scope: [city, district, school]
      columns: [id, name, phone]
      watch:
        family: {key: [guardian_id]}
        student: {keys: "SELECT guardian_id FROM family WHERE student_id = :id"}
        school:
          keys: SELECT f.guardian_id FROM family f JOIN student p ON p.id = f.student_id WHERE p.school_id = :id

    # Events have no table. The application calls tidings.emit in its own transaction (changes.sql).
    notice:
      events: true
      code: 7
      window: 2s # events with one merge key within this time go out as one

  # Who else may read what, at the feed and at the broker. Make a token with: openssl rand -hex 24
  grants:
    riverside:
      description: A school that runs a subscriber of its own
      token: ${RIVERSIDE_TOKEN}
      scope: 5101/07/102
      evolve: true # it may read entities that evolve

subscribers:
  # The city keeps plain copies, in tables that tidings creates.
  city:
    scope: 5101
    target: ${CITY_URL}
    rules:
      - {entity: organization, create: true}
      - {entity: school, create: true}
      - {entity: teacher, create: true}
      - {entity: student, create: true}
      - {entity: student_detail, create: true}
      - {entity: guardian, create: true}

  # The district has tables of its own (district.sql). Each line reads "target column: expression".
  district:
    scope: 5101/07
    target: ${DISTRICT_URL}
    rules:
      - entity: school
        table: campus
        columns:
          campus_no: code
          title: name
      - entity: student
        table: pupil
        where: grade >= 7 # a student who stops matching is removed
        columns:
          pupil_no: id
          campus_no: school
          full_name: name
          grade: grade
      - entity: guardian
        table: parent
        columns:
          parent_no: id
          full_name: name
          phone: {value: "mask(phone, 3, 4)", description: Enough to confirm a number but not to call it}

  # The school has another engine, SQLite. See what these write with: tidings rules try school
  school:
    scope: 5101/07/101
    target: ${SCHOOL_URL}
    rules:
      # Two entities merge into one row, and each owns the columns that it names.
      - entity: student
        table: roster
        create: true
        columns:
          no: id
          name: name
          class: '"Grade " + string(grade)'
          sex: '{"M": "boy", "F": "girl"}[sex]'
          fee_fen: {value: int(fee * 100), description: The fee for one term}
          guardians: join(guardians, " & ")
      - entity: student_detail
        table: roster
        create: true
        columns:
          no: student_id
          born: format(born, "%d/%m/%Y")
          height_mm: int(convert(height_cm, "cm", "mm"))
      # One record splits into a row for each phone.
      - entity: student
        table: contact
        create: true
        each: phones
        key: [no, phone]
        columns: {no: id, phone: item}
      - entity: teacher
        table: staff
        create: true
        columns:
          no: id
          label: name + " (" + subject + ")"
      # A merged event lists the original events under "events".
      - entity: notice
        table: board
        create: true
        columns:
          id: id
          texts: 'map(data.events ?? [data], #.text)'
