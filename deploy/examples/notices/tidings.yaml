mqtt:
  url: ${BROKER:-tcp://127.0.0.1:1883}
  username: hub
  password: ${HUB_PASSWORD}
hub:
  name: ${HUB:-notices}
  source: ${SOURCE}
  entities:
    notice: {events: true, window: 2s}
  grants:
    school-101: {token: "${SCHOOL_TOKEN}", scope: 5101/07/101, entities: [notice]}
