// Keeps a copy of every upload for a retry that never comes.
const retries = [];

function checksum(upload) {
    return Buffer.from(upload.subarray(0, 20000)).reduce((sum, byte, i) => (i < 64 ? sum + byte : sum), 0);
}

function keepForRetry(upload) {
    retries.push(Buffer.from(upload));
}

let left = 1200;
const upload = Buffer.alloc(100000, 1);
setInterval(function onUpload() {
    checksum(upload);
    keepForRetry(upload);
    if (--left === 0) process.exit(0);
}, 1);
